"""What every benchmark needs: one thread on each side, a clock and a table."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


def use_one_thread() -> None:
    """Call before NumPy, Polars or PyTorch is imported."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def median_seconds(call: Callable[..., object], arguments: Iterable[tuple]) -> float:
    """The median wall time of a call. The first is a warm-up."""
    times = []
    for each in arguments:
        started = time.perf_counter()
        call(*each)
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)

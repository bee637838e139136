"""dayzero beside myFM, Surprise and a dense PyTorch RBM: python -m benchmarks.ratings.compare DATA

Each run gets a fresh process and one thread. Times cover fitting and predicting, but not compiling.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import print_table, use_one_thread
from benchmarks.ratings import peers
from benchmarks.ratings.tasks import TASKS, Task, load
from dayzero.base.arrays import Array
from dayzero.models.ratings.fitting import rating_data
from dayzero.models.ratings.rbm.training import RbmTrainer
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.threads import KernelThreads

MODELS = ("bias", "rbm", "factors", "auto")
HIDDEN = 128
SWEEPS = (5, 10, 15, 20, 30, 40, 60, 100, 200)
MYFM_SETUPS = [
    dict(zip(("probit", "user_day", "words"), flags, strict=True)) for flags in product((False, True), repeat=3)
]
MYFM_BEST = {"probit": True, "user_day": True, "words": True}
"""Had the lowest test RMSE on both tasks, of the set-ups tried. --every-myfm runs all."""


class Result(NamedTuple):
    rmse: float
    seconds: float
    megabytes: float

    def cells(self) -> list[str]:
        return [f"{self.rmse:.4f}", f"{self.seconds:.1f}", f"{self.megabytes:.0f}"]


def measure(task: Task, predict: Callable[[Task], Array]) -> Result:
    began = time.process_time()
    rmse = task.rmse(predict(task))
    return Result(rmse, time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def dayzero(task: Task, name: str, **settings: Any) -> Result:
    warm_up = task._replace(train=task.train.take(slice(2000)))
    warm_up.fit(name, sweeps=2, passes=1).score(task.test.queries())
    return measure(task, lambda task: task.fit(name, **settings).score(task.test.queries()))


def factors_reaching(task: Task, rmse: float) -> tuple[int, Result]:
    """The shortest complete fit that is as accurate, or else the longest tried."""
    for sweeps in SWEEPS:
        result = dayzero(task, "factors", sweeps=sweeps)
        if result.rmse <= rmse:
            break
    return sweeps, result


def sparse_epochs(task: Task) -> list[float]:
    """Median wall seconds for an epoch of eq. 21 with CD-1, on one thread and on two, taken in turn."""
    data = rating_data(task.inputs(), contest=False)
    trainer = RbmTrainer(data, RatingSettings(hidden=HIDDEN).sized(len(task.train.value)))
    seconds = []
    for threads in (1, 2) * 7:
        with KernelThreads(threads) as pool:
            for done in range(3):
                began = time.perf_counter()
                trainer.run_pass(done, 1, pool)
                seconds.append(time.perf_counter() - began)
    return np.median(np.reshape(seconds, (-1, 2, 3)), axis=(0, 2)).tolist()


def _on_task(folder: Path, name: str, work: Callable[..., Any], *arguments: Any) -> Any:
    return work(load(folder, name), *arguments)


def in_new_process(folder: Path, name: str, work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_on_task, folder, name, work, *arguments).result()


def peer_results(run: Callable[..., Any], every_myfm: bool) -> dict[str, Result]:
    results = {}
    for setup in MYFM_SETUPS if every_myfm else [MYFM_BEST]:
        label = " ".join(["myFM", *(option for option, on in setup.items() if on)])
        results[label] = run(measure, partial(peers.myfm, **setup))
    for algorithm in ("BaselineOnly", "SVDpp"):
        results[f"Surprise {algorithm}"] = run(measure, partial(peers.surprise, algorithm=algorithm))
    return results


def own_results(run: Callable[..., Any]) -> dict[str, Result]:
    run(partial(dayzero, sweeps=1, passes=1), "auto")  # so that no measured process holds the compiler's memory
    return {f"`{model}`": run(dayzero, model) for model in MODELS}


def print_results(name: str, results: dict[str, Result]) -> None:
    rows = ([label, *result.cells()] for label, result in results.items())
    print_table(name, ["Model", "Test RMSE", "CPU s", "Peak MB"], rows)


def compare(name: str, run: Callable[..., Any], every_myfm: bool) -> None:
    results = peer_results(run, every_myfm) | own_results(run)
    myfm = min(result for label, result in results.items() if label.startswith("myFM"))
    sweeps, quick = run(factors_reaching, myfm.rmse)
    print_results(name, results | {f"`factors`, {sweeps} sweeps": quick})

    auto = results["`auto`"]
    dense = run(peers.dense_epoch, HIDDEN)
    one, two = run(sparse_epochs)
    reached = f"{quick.seconds / myfm.seconds:.3f}" if quick.rmse <= myfm.rmse else "not reached"
    epochs = f"Dense epoch ({dense:.2f} s) over `rbm`'s ({one:.3f} s), {HIDDEN} units"
    ratios = [
        ["CPU time for `factors` to reach myFM's RMSE, over myFM's", reached, "at most 0.1"],
        ["CPU time of `auto` over myFM's", f"{auto.seconds / myfm.seconds:.2f}", "at most 2"],
        ["Peak memory of `auto` over myFM's", f"{auto.megabytes / myfm.megabytes:.2f}", "at most 1"],
        [epochs, f"{dense / one:.1f}", "at least 10"],
        [f"`rbm` epoch on one thread over two ({two:.3f} s)", f"{one / two:.2f}", "at least 1.6"],
    ]
    print_table(f"{name}: ratios", ["Ratio", "Measured", "Target"], ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ratings/ and feeds/")
    parser.add_argument("--task", choices=TASKS, action="append")
    parser.add_argument("--every-myfm", action="store_true", help="try all 8 set-ups, not only the best")
    parser.add_argument("--no-peers", action="store_true", help="run dayzero alone; the peers need not be installed")
    arguments = parser.parse_args()
    use_one_thread()  # for the processes that are measured
    for name in arguments.task or TASKS:
        run = partial(in_new_process, arguments.data, name)
        if arguments.no_peers:
            print_results(name, own_results(run))
        else:
            compare(name, run, arguments.every_myfm)


if __name__ == "__main__":
    main()

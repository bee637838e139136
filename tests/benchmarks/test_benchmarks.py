"""The benchmarks still run. They do so in another process, as they set its number of threads."""

import subprocess
import sys

from tests.benchmarks.smoke import QUICK, ROOT, SLOW, main_block

PARTS_OF_OTHERS = {"feeds.accuracy", "feeds.speed", "serving.empty", "versions.timing"}
NEED_ROOT = {"hosts.cluster", "hosts.replicas"}


def test_every_benchmark_has_a_smoke_run():
    """Those of `lists` are beside the tests of evaluation."""
    folder = ROOT / "benchmarks"
    programs = [path for path in folder.rglob("*.py") if path.stem == "__main__" or main_block(path)]
    names = {".".join(path.relative_to(folder).with_suffix("").parts) for path in programs}
    assert {name for name in names if not name.startswith("lists.")} == {*QUICK, *SLOW, *PARTS_OF_OTHERS, *NEED_ROOT}


def test_the_quick_benchmarks_run_and_the_slow_ones_import():
    imports = "".join(f"import benchmarks.{name}\n" for name in (*SLOW, *NEED_ROOT))
    program = f"{imports}from tests.benchmarks import smoke\nsmoke.main(list(smoke.QUICK))"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)

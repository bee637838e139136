"""A cached kernel never outlives the source that it was compiled from, as after `pip install --upgrade`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import dayzero

STEP = """
from typing import NamedTuple
from dayzero.base.kernels import step

class {name}(NamedTuple):
    value: int

Argument = {name}

@step
def scaled(argument):
    return argument.value * {factor}
"""
KERNEL = """
from dayzero.base.kernels import kernel
from dayzero.part import Argument, scaled

@kernel
def entry(argument):
    return scaled(argument)

print(entry(Argument(1)), sum(entry.stats.cache_hits.values()))
"""


def test_a_change_in_another_file_is_compiled_again(tmp_path):
    package = tmp_path / "dayzero"
    (package / "base").mkdir(parents=True)
    for name in ("arrays.py", "compilers.py", "kernels.py"):
        shutil.copy(Path(dayzero.__file__).parent / "base" / name, package / "base")
    (package / "__init__.py").touch()
    (package / "entry.py").write_text(KERNEL)

    def result_and_cache_hits(name, factor):
        (package / "part.py").write_text(STEP.format(name=name, factor=factor))
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-Bc", "import dayzero.entry"]
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        assert (b"Compiling" in done.stderr) == done.stdout.endswith(b" 0\n")
        return done.stdout.split()

    assert result_and_cache_hits("Old", 2) == [b"2", b"0"]
    assert result_and_cache_hits("Old", 2) == [b"2", b"1"]
    assert result_and_cache_hits("Old", 3) == [b"3", b"0"]
    assert result_and_cache_hits("Renamed", 4) == [b"4", b"0"]

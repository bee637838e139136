"""Run a command of dayzero's in a process of its own, under a memory cap, and time its stages."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

# The command line, with each report of progress written as a line.
_PROGRAM = """
import contextlib, json, sys, time
from dayzero import cli
from dayzero.runtime import progress
report = lambda *at: print(json.dumps([time.time(), *at]), flush=True)
progress.progress_bar = lambda: contextlib.nullcontext(report)
cli.main()
"""


class Run(NamedTuple):
    seconds: float
    peak: float
    """Resident memory in GB, mapped files included."""
    disk: float
    """The most GB by which the disk's free space fell."""
    marks: dict[str, list[float]]
    """For each stage, the seconds from the start at which it reported progress."""
    output: str


def run(arguments: Sequence[object], folder: Path, cap: float) -> Run:
    """The process is killed if it holds more than `cap` GB."""
    began, free, least = time.time(), psutil.disk_usage(str(folder)).free, float("inf")
    with (folder / "output").open("w+") as output:
        command = [sys.executable, "-c", _PROGRAM, *map(str, arguments), "--temp-dir", str(folder)]
        process = psutil.Popen(command, stdout=output, stderr=subprocess.PIPE)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            least = min(least, psutil.disk_usage(str(folder)).free)
            if process.memory_info().rss > cap * 1e9:
                process.kill()
            time.sleep(0.05)
        seconds, peak = time.time() - began, ended[2].ru_maxrss * 1024 / 1e9
        if ended[1] or peak > cap:
            raise SystemExit(f"{arguments} failed, at {peak:.1f} of {cap} GB: {process.stderr.read().decode()}")
        output.seek(0)
        lines = output.readlines()
    marks: dict[str, list[float]] = {}
    for when, stage, *_ in (json.loads(line) for line in lines if line.startswith("[")):
        marks.setdefault(stage, []).append(when - began)
    return Run(seconds, peak, (free - least) / 1e9, marks, "".join(line for line in lines if line[0] != "["))

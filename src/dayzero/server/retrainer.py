"""Run `dayzero retrain` at intervals. It is a child process, so that its memory and its failures are its own."""

import contextlib
import logging
import os
import subprocess
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import Field

from dayzero.base.files import PathLike
from dayzero.base.settings import Duration, Settings

logger = logging.getLogger(__name__)
_NICENESS = 10
_POLL_SECONDS = 0.2


class RetrainSettings(Settings):
    retrain_every: Annotated[Duration, Field(gt=timedelta(0))] | None = None


class Retrainer:
    def __init__(self, model: Path, store: PathLike, seconds: float) -> None:
        self._model = model.absolute()
        self._store = os.fspath(store)
        self._seconds = seconds
        self.runs = {"done": 0, "failed": 0}
        """A run that keeps the old model is done too."""
        self._closing = threading.Event()
        # By the file's age, or a server that is restarted every day would never retrain every week.
        age = max(time.time() - model.stat().st_mtime, 0)
        self._thread = threading.Thread(target=self._repeat, args=[seconds - age], name="dayzero-retrain", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """A run that is under way is ended, which changes nothing."""
        self._closing.set()
        self._thread.join()

    def _repeat(self, wait: float) -> None:
        while not self._closing.wait(max(wait, 0)):
            wait = self._seconds
            try:
                problem = self._run()
            except OSError as error:
                problem = str(error)
            self.runs["failed" if problem else "done"] += 1
            if problem:
                logger.error(f"Retraining failed: {problem}. The model in service stays.")

    def _run(self) -> str | None:
        """What went wrong, if anything. The child's messages go to this process's own output."""
        command = [sys.executable, "-P", "-m", "dayzero", "retrain", str(self._model)]
        environment = os.environ | {"DAYZERO_STORE": self._store}  # a URL may hold a password
        with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as child:
            with contextlib.suppress(OSError):  # this process may be nicer already
                os.setpriority(os.PRIO_PROCESS, child.pid, _NICENESS)
            while child.poll() is None:
                if self._closing.wait(_POLL_SECONDS):
                    child.kill()
                    return None
        return f"it ended with status {child.returncode}" if child.returncode else None

"""The model in service. When its file is replaced, the new one catches up with the log and takes over."""

import contextlib
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from dayzero.api.durable import DurableRecommender
from dayzero.base.files import PathLike
from dayzero.errors import DayzeroError, StoreError

logger = logging.getLogger(__name__)
_Result = TypeVar("_Result")
_WATCH_SECONDS = 0.5


class Service:
    def __init__(self, model: Path, store: PathLike, settings: dict[str, Any]) -> None:
        self._path, self._store, self._settings = model, store, settings
        self._stamp, self.current = self._file_stamp(), self._load()
        self.swaps = {"done": 0, "refused": 0}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="dayzero-swap", daemon=True)
        self._thread.start()

    def write(self, change: Callable[[DurableRecommender], _Result]) -> _Result:
        """Make a change. If the model was swapped meanwhile, the new one folds it before the reply."""
        recommender = self.current
        result = change(recommender)
        if self.current is not recommender:
            with contextlib.suppress(StoreError):
                self.current.follower.follow()
        return result

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.current.close()

    def _load(self) -> DurableRecommender:
        return DurableRecommender(self._path, self._store, warm=True, **self._settings)

    def _file_stamp(self) -> object:
        with contextlib.suppress(OSError):
            status = self._path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None

    def _watch(self) -> None:
        while not self._closing.wait(_WATCH_SECONDS):
            stamp = self._file_stamp()
            if stamp in (None, self._stamp):
                continue
            try:
                self._swap(self._load())
            except StoreError:
                continue  # the file may be sound, so it is tried again
            except Exception as error:  # whatever is wrong with the file, the old model goes on serving
                self.swaps["refused"] += 1
                logger.error(
                    f"{error} Model {self.current.version} goes on serving.",
                    exc_info=not isinstance(error, DayzeroError),
                )
            self._stamp = stamp

    def _swap(self, new: DurableRecommender) -> None:
        old = self.current
        # While the old model cannot fold, no write is acknowledged, so the new one misses none.
        with old.follower.following:
            try:
                new.follower.follow()
            except StoreError:
                new.close(snapshot=False)
                raise
            self.current = new
        old.close(snapshot=False)
        self.swaps["done"] += 1
        logger.info(f"Model {new.version} has taken over from {old.version}.")

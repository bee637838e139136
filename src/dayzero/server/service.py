"""The model in service. When its file is replaced, the new one catches up with the log and takes over."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from dayzero.api.durable import DurableRecommender
from dayzero.base.files import PathLike
from dayzero.errors import DayzeroError, StoreError
from dayzero.server.default_store import check_fitted_from, default_store
from dayzero.server.retrainer import Retrainer

logger = logging.getLogger(__name__)
_WATCH_SECONDS = 0.5


class Service:
    def __init__(
        self, model: Path, store: PathLike | None, settings: dict[str, Any], retrain_every: timedelta | None = None
    ) -> None:
        """With no store, it takes the one that the model belongs with."""
        self._path = model
        self._settings = settings
        self._stamp = self._file_stamp()
        self._store_was_named = store is not None
        self.store = default_store(model) if store is None else store
        self.current = self._load()
        self.swaps = {"done": 0, "refused": 0}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="dayzero-swap", daemon=True)
        self._thread.start()
        self.retrainer = Retrainer(model, self.store, retrain_every.total_seconds()) if retrain_every else None

    @contextlib.contextmanager
    def writing(self) -> Iterator[DurableRecommender]:
        """The recommender to change. If it is swapped meanwhile, the new one folds the change before the reply."""
        recommender = self.current
        yield recommender
        if self.current is not recommender:
            with contextlib.suppress(StoreError):  # the write stands, and is folded when the store is back
                self.current.sync()

    def close(self) -> None:
        if self.retrainer:
            self.retrainer.close()
        self._closing.set()
        self._thread.join()
        self.current.close()

    def _load(self, replaces: DurableRecommender | None = None) -> DurableRecommender:
        return DurableRecommender(self._path, self.store, warm=True, replaces=replaces, **self._settings)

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
                self._swap()
            except StoreError:
                continue  # the file may be sound, so it is tried again
            except Exception as error:  # whatever is wrong with the file, the old model goes on serving
                self.swaps["refused"] += 1
                is_unexpected = not isinstance(error, DayzeroError)
                logger.error(f"{error} Model {self.current.version} goes on serving.", exc_info=is_unexpected)
            self._stamp = stamp

    def _swap(self) -> None:
        if not self._store_was_named:
            check_fitted_from(self._path, Path(self.store))
        old = self.current
        new = self._load(replaces=old)

        def switch() -> None:
            self.current = new

        try:
            old.hand_over(new, switch)
        except BaseException:
            new.close(snapshot=False)
            raise
        old.close(snapshot=False)
        self.swaps["done"] += 1
        logger.info(f"Model {new.version} has taken over from {old.version}.")

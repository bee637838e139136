"""A bundle that several threads use."""

import contextlib
import threading
from collections.abc import Iterator

from dayzero.bundle.model_bundle import ModelBundle


class SharedBundle:
    """Two locks, so that slow work which changes nothing, such as saving, keeps out writers but not queries."""

    def __init__(self, bundle: ModelBundle) -> None:
        self.bundle = bundle
        """Without a lock, read only what no change alters, such as the options."""
        self._queries = threading.RLock()
        self._writers = threading.RLock()

    def __enter__(self) -> ModelBundle:
        """For a query. It runs alone, as queries share caches."""
        self._queries.acquire()
        return self.bundle

    def __exit__(self, *problem: object) -> None:
        self._queries.release()

    @contextlib.contextmanager
    def if_free(self) -> Iterator[bool]:
        """Whether queries can be made without waiting. If so, that holds until the block ends."""
        is_free = self._queries.acquire(blocking=False)
        try:
            yield is_free
        finally:
            if is_free:
                self._queries.release()

    @contextlib.contextmanager
    def unchanging(self) -> Iterator[ModelBundle]:
        """No other thread changes the bundle meanwhile, and queries go on."""
        with self._writers:
            yield self.bundle

    @contextlib.contextmanager
    def changing(self) -> Iterator[ModelBundle]:
        """Queries wait, so the block should be short."""
        with self._writers, self._queries:
            yield self.bundle

    def replace(self, bundle: ModelBundle) -> None:
        with self.changing() as old:
            self.bundle = bundle
        del old  # freeing it takes long, so that happens outside the lock

"""A bundle that several threads use."""

import contextlib
import threading
from collections.abc import Iterator

from dayzero.bundle.model_bundle import ModelBundle


class SharedBundle:
    """Queries run side by side, and a change runs alone. Slow work such as saving keeps out changes but not queries.

    A thread may query within any block, but must not start a change within a query.
    """

    def __init__(self, bundle: ModelBundle) -> None:
        self.bundle = bundle
        """Without a lock, read only what no change alters, such as the options."""
        self._writers = threading.RLock()
        self._gate = threading.RLock()
        """A change holds it, and each query passes through it, so a stream of queries cannot keep a change out."""
        self._depths: dict[int, int] = {}
        """How many queries each thread is within."""
        self._query_ended = threading.Condition(threading.Lock())

    def __enter__(self) -> ModelBundle:
        """For a query."""
        self._start_query(blocking=True)
        return self.bundle

    def __exit__(self, *problem: object) -> None:
        thread = threading.get_ident()
        self._depths[thread] -= 1
        if not self._depths[thread]:
            with self._query_ended:
                del self._depths[thread]
                self._query_ended.notify()

    def _start_query(self, blocking: bool) -> bool:
        thread = threading.get_ident()
        if thread in self._depths:
            self._depths[thread] += 1
            return True
        if not self._gate.acquire(blocking):
            return False
        try:
            self._depths[thread] = 1
        finally:
            self._gate.release()
        return True

    @contextlib.contextmanager
    def if_free(self) -> Iterator[bool]:
        """Whether queries can be made without waiting. If so, that holds until the block ends."""
        is_free = self._start_query(blocking=False)
        try:
            yield is_free
        finally:
            if is_free:
                self.__exit__()

    @contextlib.contextmanager
    def unchanging(self) -> Iterator[ModelBundle]:
        """No other thread changes the bundle meanwhile, and queries go on."""
        with self._writers:
            yield self.bundle

    @contextlib.contextmanager
    def changing(self) -> Iterator[ModelBundle]:
        """Queries wait, so the block should be short."""
        with self._writers, self._gate:
            if self._depths:
                with self._query_ended:
                    self._query_ended.wait_for(lambda: self._depths.keys() <= {threading.get_ident()})
            yield self.bundle

    def replace(self, bundle: ModelBundle) -> None:
        with self.changing() as old:
            self.bundle = bundle
        del old  # freeing it takes long, so that happens outside the lock

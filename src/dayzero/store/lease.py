"""Take turns at retraining, among all the processes and machines that share a store."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Iterator

from dayzero.base.units import MINUTE
from dayzero.data.times import clock
from dayzero.errors import StoreError
from dayzero.store.log import Store

logger = logging.getLogger(__name__)
TERM = MINUTE
"""How long the lease of a process that was killed holds others up."""
_RENEW_SECONDS = 10
_POLL_SECONDS = 1


@contextlib.contextmanager
def retraining_lease(store: Store) -> Iterator[None]:
    """Wait until no other process holds it, and hold it until the block ends."""
    holder = uuid.uuid4().hex
    if not _take(store, holder):
        logger.info(f"Waiting for another retraining on {store.name} to end.")
        while not _take(store, holder):
            time.sleep(_POLL_SECONDS)

    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(_RENEW_SECONDS):
            with contextlib.suppress(StoreError):
                _take(store, holder)

    thread = threading.Thread(target=renew, name="dayzero-lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with contextlib.suppress(StoreError), store.writing() as database:  # or else it runs out
            database.query("UPDATE dayzero SET leased_until = 0 WHERE lease_holder = $1", holder)


def _take(store: Store, holder: str) -> bool:
    with store.writing() as database:
        ((current, until),) = database.query("SELECT lease_holder, leased_until FROM dayzero")
        if current != holder and until > clock():
            return False
        database.query("UPDATE dayzero SET lease_holder = $1, leased_until = $2", holder, clock() + TERM)
    return True

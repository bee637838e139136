"""Let users who have been idle leave memory, so that new users take their rows."""

from collections.abc import Iterator

import numpy as np

from dayzero.base.arrays import Rows
from dayzero.base.units import NEVER
from dayzero.bundle.model_bundle import ModelBundle
from dayzero.bundle.shared import SharedBundle

_CHUNK = 100  # users who leave while queries wait


def evict_idle_users(shared: SharedBundle, before: int) -> Iterator[int]:
    """Evict the users whose last event was before this moment, a few at a time. It yields how many each time."""
    with shared.unchanging() as bundle:
        found = _idle(bundle, np.arange(1, len(bundle.catalogue.users), dtype=np.int32), before)
    for start in range(0, len(found), _CHUNK):
        with shared.changing() as current:
            if current is not bundle:
                return
            still_idle = _idle(bundle, found[start : start + _CHUNK], before)
            for user in still_idle.tolist():
                _evict(bundle, user)
        yield len(still_idle)


def _idle(bundle: ModelBundle, users: Rows, before: int) -> Rows:
    """Users with no event stay. So do those whose events from a training file may yet turn up in the store."""
    last = bundle.model.last_active(users)
    idle = users[(last != NEVER) & (last < before)]
    return idle[~bundle.learned.has_unclaimed(idle)]


def _evict(bundle: ModelBundle, user: int) -> None:
    bundle.model.evict(user)
    bundle.catalogue.seen.forget(user)
    bundle.catalogue.disliked.forget(user)
    bundle.learned.digest.erase(user, keep=np.zeros(0, np.intp))
    bundle.learned.older.erase(user)
    bundle.catalogue.users.remove(user, reuse=True)

"""Simulated ratings with planted effects, and models fitted on them."""

import copy
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from dayzero.base.log import Log, Queries, Tokens
from dayzero.base.units import DAY
from dayzero.models.ratings.model import RatingModel
from dayzero.models.ratings.plans import PLANS
from dayzero.models.ratings.settings import RatingSettings
from dayzero.runtime.job import Job

GENRES = 6
QUICK = {"sweeps": 30, "passes": 12, "hidden": 8, "rank": 4, "threads": 1}


class PlantedRatings(NamedTuple):
    train: Log
    test: Log
    tokens: Tokens
    """The last 12 items have no ratings. Items 6 rows apart have the same genre."""
    users: int

    @property
    def items(self):
        return len(self.tokens.index)

    def fit(self, name, pairs=None, job=None, **settings):
        inputs = SimpleNamespace(  # the part of `TrainingInputs` that the rating models read
            whole_log=lambda: self.train,
            items=self.tokens,
            users=Tokens.blank(self.users),
            vocabularies=SimpleNamespace(item=GENRES + 1),
            asked=pairs,
        )
        return RatingModel.fit(name, RatingSettings(**QUICK | settings), inputs, job or Job())

    def rmse(self, model):
        return float(np.sqrt(np.mean(np.square(model.score(self.test.queries()) - self.test.value))))

    def log(self, user, item, value, time=400 * DAY):
        return _log(user, item, time, value)

    def ask(self, user, item, time=401 * DAY):
        return _log(user, item, time, 0).queries()

    def catalogue(self, user):
        """One user by every item, with the user and the moment given once."""
        once = self.ask(user, 0)
        return Queries(once.user, np.arange(self.items, dtype=np.int32), once.time, once.context)


def _log(*columns):
    user, item, time, value = np.broadcast_arrays(*map(np.atleast_1d, columns))
    time = time.astype(np.int64)
    return Log.plain(user.astype(np.int32), item.astype(np.int32), time, value.astype(np.float32))


@cache
def simulate(users=300, items=80, taste=0.5, mood=0.3, binge=0.0, continuous=False):
    """Each user rates on four days. `mood` is a user-day effect, and `binge` one of item and frequency."""
    random = np.random.default_rng(0)
    sizes = [3, 4, 5, 28]
    user = np.repeat(np.arange(1, users + 1), sum(sizes))
    item = np.concatenate([random.permutation(items)[: sum(sizes)] + 1 for _ in range(users)])
    visit = np.tile(np.repeat(np.arange(4), sizes), users)
    so_far = np.tile(np.concatenate([np.arange(size) for size in sizes]), users)
    day = random.permuted(np.tile(np.arange(365), (users + 1, 1)), axis=1)[user, visit]
    genre = np.arange(items + 13) % GENRES
    quality = np.linspace(-0.7, 0.7, GENRES)[genre] + random.normal(0, 0.3, len(genre))
    value = 3 + quality[item] + random.normal(0, 0.5, users + 1)[user] + random.normal(0, 0.4, len(user))
    value += taste * (random.normal(size=(users + 1, 2))[user] * random.normal(size=(items + 1, 2))[item]).sum(1)
    value += mood * random.normal(size=(users + 1, 4))[user, visit]
    value += binge * random.normal(size=items + 1)[item] * (so_far >= 6)
    log = _log(user, item, day * DAY + so_far * DAY // 30, value if continuous else value.round().clip(1, 5))
    log = log.take(np.argsort(log.time, kind="stable"))
    held_out = random.random(len(user)) < 0.1
    index = (genre[:, None] + 1).astype(np.int32)
    tokens = Tokens(index.astype(np.uint32), index, np.ones(index.shape, np.float32))
    for column in tokens:
        column[0] = 0
    return PlantedRatings(log.take(~held_out), log.take(held_out), tokens, users + 1)


@pytest.fixture(name="simulate", scope="session")
def simulate_fixture():
    return simulate


@pytest.fixture(scope="session")
def world():
    return simulate()


@pytest.fixture(scope="session")
def fitted(world):
    """A fresh copy of a fitted model, by name."""
    original = cache(world.fit)
    return lambda name, **settings: copy.deepcopy(original(name, **settings))


@pytest.fixture(params=[*((name, {}) for name in PLANS), ("rbm", {"side": "item"}), ("rbm", {"day_units": 4})], ids=str)
def recipe(request):
    return request.param


@pytest.fixture
def model(fitted, recipe):
    return fitted(recipe[0], **recipe[1])

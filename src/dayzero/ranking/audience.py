"""The path of a list, turned round: retrieve users for an item, score them, and keep the best."""

import itertools

import numpy as np
import polars as pl

from dayzero.base.log import Query
from dayzero.catalogue.catalogue import Catalogue
from dayzero.models.interface import Model
from dayzero.ranking.order import best_first, check_length

_CANDIDATES = 1000  # beyond k


def audience(model: Model, catalogue: Catalogue, query: Query, item: int, k: int) -> pl.DataFrame:
    """The k best users who have not had the item, with their scores."""
    check_length(k)
    found = model.audience(query, item)
    names = catalogue.users.names
    items = np.array([item], np.int32)
    wanted = k + _CANDIDATES
    known = (user for user in found.retrieve(wanted) if user < len(names) and names[user])
    unseen = (user for user in known if not catalogue.seen.among(user, items)[0])
    users = np.sort(np.fromiter(itertools.islice(unseen, wanted), np.int32))
    scores = found.score(users) if len(users) else np.zeros(0, np.float32)
    order = best_first(scores, k)
    ids = pl.Series("user", [names[user] for user in users[order].tolist()], pl.String)
    return pl.DataFrame([ids, pl.Series("score", scores[order])])

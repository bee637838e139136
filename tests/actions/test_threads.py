"""Queries write nothing to the model, so threads may run them side by side."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dayzero.base.log import Query
from dayzero.ranking.filters import AllowedItems
from dayzero.ranking.rules import ListRules


def answers(bundle, user):
    """Every kind of query, for a user who has just clicked on two items."""
    model = bundle.model
    clicks = np.array([user, user + 4], np.int32)
    query = Query(user, bundle.now(), bundle.catalogue.contexts.of_query({}), clicks)
    found = []
    for scorer in (model.scorer(query), model.related(query)):
        items = scorer.retrieve(AllowedItems(bundle.catalogue, query, ListRules()), 10)
        found += [items.tolist(), scorer.score(items).tolist()]
    pairs = query.pairs(clicks)
    audience = model.audience(query, user)
    return [*found, model.score(pairs).tolist(), model.explain(pairs), audience.score(clicks).tolist()]


def test_two_threads_get_the_answers_of_one_and_change_nothing(shop):
    shop.observe([{"user": "u1", "item": "i9", "type": "hide"}, {"user": "u2", "item": "i9", "type": "view"}])
    bundle = shop._shared.bundle
    before = [table.tobytes() for table in bundle.model.state.tables]
    users = range(1, 100)
    expected = [answers(bundle, user) for user in users]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda user: answers(bundle, user), users)) == expected
    assert [table.tobytes() for table in bundle.model.state.tables] == before

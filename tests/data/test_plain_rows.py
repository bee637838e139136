"""Rows that are read without a table must give just what the table's reader gives."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dayzero as dz
from dayzero.data.entities import read_entities
from dayzero.data.tables import read_table
from dayzero.store import arrivals, conversion

NOW = 1_750_000_000_000_000
quickly = settings(max_examples=150, deadline=None, derandomize=True)

moments = st.datetimes(datetime(1970, 1, 2), datetime(2026, 1, 1))
zones = st.sampled_from([UTC, timezone(timedelta(hours=5, minutes=30)), timezone(timedelta(hours=-8))])
zoned = st.builds(lambda moment, zone: moment.replace(tzinfo=zone), moments, zones)
TIMES = [
    moments,
    zoned,
    moments.map(str),
    zoned.map(datetime.isoformat),
    st.integers(10**9, 17 * 10**8),
    st.integers(10**12, 17 * 10**11),
    st.floats(1e9, 1.7e9),
]
words = st.text("aB 7|,é漢字\t\x1f.-", max_size=6)
anything = st.one_of(
    st.none(), words, st.integers(-2, 2**64), st.floats(), st.booleans(), *TIMES, st.lists(words, max_size=3)
)
ids = [st.sampled_from(["u1", "a1", "7", " x"]), st.integers(0, 9)]
USUAL = {
    "user": ids,
    "item": ids,
    "Time": TIMES,
    "label": [st.integers(0, 1), st.booleans(), st.sampled_from([0.0, 1.0])],
    "rating": [st.integers(1, 5), st.floats(1, 5)],
    "event_type": [st.sampled_from(["View", " buy ", ""]), st.integers(0, 2)],
    "id": [*ids, st.just("")],
    "Place": [words, st.integers(0, 3), st.booleans()],
    "position": [st.integers(0, 20)],
    "load": [st.floats(-5, 5), st.integers(0, 3)],
    "title": [words, st.lists(words, max_size=3)],
    "tags": [words, st.lists(words, max_size=3), st.lists(st.integers(0, 3), max_size=3)],
    "author": [words, st.integers(0, 3), st.booleans()],
    "price": [st.floats(), st.integers(-5, 500)],
    "published": TIMES,
    "updated": TIMES,
    "look": [st.lists(st.floats(), min_size=2, max_size=2)],
}


@st.composite
def rows_with(draw, needed, optional, most):
    """Mostly as programs write them, with now and then a cell of any kind."""
    keys = [*needed, *draw(st.sets(st.sampled_from(optional)).map(sorted))]
    cells = {key: draw(st.sampled_from(USUAL[key])) for key in keys}
    rows = draw(st.lists(st.fixed_dictionaries(cells), min_size=1, max_size=most))
    if draw(st.integers(0, 2)) == 0:
        rows[-1][draw(st.sampled_from(keys))] = draw(anything)
    return rows


@pytest.fixture(scope="module")
def bundles():
    feed = dz.simulate(400)
    row = pl.int_range(pl.len())
    events = feed.events.with_columns(place=(row % 3).cast(pl.String) + "a", position=row % 7, load=row / 100)
    items = feed.items.with_columns(
        tags=pl.lit("a|b"), price=row * 1.5, updated="published", look=pl.concat_list(row / 2, row % 3 / 2)
    )
    context = ["place", "position", "load"]
    actions = events.drop("label").with_columns(type=pl.lit("view"))
    fitted = {
        "impressions": dz.fit(events, items=items, model="popular", context=context, label_delay="1m"),
        "actions": dz.fit(actions, model="popular"),
        "ratings": dz.fit(events.drop("label").with_columns(rating=1 + row % 5), model="bias"),
    }
    return {kind: rec._shared.bundle for kind, rec in fitted.items()}


def check_events(bundle, rows):
    plain = bundle.read_plain_events(rows, NOW)
    if plain is None:
        return
    table = read_table(rows, "events", bundle.options)
    expected = bundle.catalogue.named_log(bundle.read_events(table, NOW))
    np.testing.assert_equal(tuple(bundle.named_log(plain)), tuple(expected))

    stored, numbers = arrivals._of_table(bundle, table, 2 * NOW)
    plain = bundle.read_plain_events(rows, 2 * NOW)
    assert plain.position == arrivals._positions(table, numbers)
    records = [arrivals._in_order(columns, 2 * NOW) for columns in (stored, conversion.of_plain_events(plain))]
    assert [each._replace(data=None) for each in records[0]] == [each._replace(data=None) for each in records[1]]
    np.testing.assert_equal(*(tuple(conversion.as_named_log(each, bundle)) for each in records))


@quickly
@given(rows_with(["user", "item", "label"], ["Time", "id", "Place", "position", "load", "author"], 3))
def test_impressions(bundles, rows):
    check_events(bundles["impressions"], rows)


@quickly
@given(rows_with(["user", "item"], ["Time", "label", "event_type", "id"], 3))
def test_actions(bundles, rows):
    check_events(bundles["actions"], rows)


@quickly
@given(rows_with(["user", "item", "rating"], ["Time", "id"], 3))
def test_ratings(bundles, rows):
    check_events(bundles["ratings"], rows)


@quickly
@given(rows_with(["item"], ["title", "tags", "author", "price", "published", "updated", "look", "load"], 1))
@example([{"item": "n", "title": [], "tags": []}])
def test_an_item(bundles, rows):
    bundle = bundles["impressions"]
    if plain := bundle._plain.entity(rows, "item"):
        expected = read_entities(rows, "item", bundle.options).encoded(bundle.features("item"))
        assert plain.ids == expected.ids
        assert_array_equal(plain.published, expected.published)
        np.testing.assert_equal(tuple(plain.tokens), tuple(expected.tokens))
        np.testing.assert_equal(
            *({name: list(cells) for name, cells in each.cells.items()} for each in (plain, expected))
        )


def test_usual_rows_need_no_table(bundles):
    like = {"user": "ana", "item": 7, "time": "2024-05-01T10:00:00Z", "id": "e1"}
    assert bundles["impressions"].read_plain_events([like | {"label": 1, "place": "top", "position": 2}] * 2, NOW)
    assert bundles["actions"].read_plain_events(like | {"type": "view"}, NOW)
    assert bundles["ratings"].read_plain_events(like | {"rating": 4.5}, NOW)
    item = {"item": "n", "title": "Zug", "tags": ["a"], "price": 3, "published": 1.7e9, "look": [0.5, 1.0]}
    assert bundles["impressions"]._plain.entity(item, "item")


@pytest.mark.parametrize("option", [{"keep": "minutes>1"}, {"positive": "minutes>1"}])
def test_rules_still_apply_to_one_row(option):
    events = dz.simulate(400).events.with_columns(minutes=pl.int_range(pl.len()) % 4)
    rec = dz.fit(events.drop("label") if "positive" in option else events, model="lwa", epochs=0.1, **option)
    rec.observe({"user": "ana", "item": "a1", "label": 1, "minutes": 0})
    assert 1 not in rec.history("ana")["label"].to_list()

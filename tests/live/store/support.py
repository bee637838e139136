"""What the store's tests share."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from dayzero.api.sources import read_sources
from dayzero.data.options import DataOptions
from dayzero.store.log import Store
from tests.live.servers import wait_for

LATER = datetime.now(UTC) + timedelta(hours=1)
ITEMS = [f"a{n}" for n in range(1, 201)]

sqlite_only = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
postgres_only = pytest.mark.parametrize("store", ["postgres"], indirect=True)


def ago(**duration):
    return datetime.now(UTC).replace(tzinfo=None) - timedelta(**duration)


def like(user, item, **more):
    return {"user": user, "item": item, "label": 1} | more


def with_rows(events, rows):
    return pl.concat([events, pl.DataFrame(rows).select(events.columns)], how="vertical_relaxed")


def scores(rec, user="u1", items=ITEMS, at=LATER):
    return rec.rank(user, items, at=at).sort("item")["score"].to_numpy()


def offered(rec, user="stranger", **rules):
    return set(rec.recommend(user, 999, **rules)["item"])


def events_by_item(rec):
    """How many events State has counted."""
    catalogue = rec._shared.bundle.catalogue
    return dict(zip(catalogue.items.names, catalogue.item_metadata.events.tolist(), strict=False))


def counted(rec):
    return sum(events_by_item(rec).values())


def log_of(store):
    with Store(store) as opened:
        return [record for page in opened.pages(0) for record in page]


def sql(store, statement, *values):
    with Store(store) as opened:
        return opened.reader.query(statement, *values)


def wait_for_lapses(store, rec):
    with Store(store) as opened:
        wait_for(lambda: not opened.reader.query("SELECT 1 FROM dayzero_open"))
    rec.sync()


def training_rows(store, events=None):
    return read_sources(events, None, None, store, DataOptions()).events.in_order().frame

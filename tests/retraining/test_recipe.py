"""A refit follows the served model, and a swap takes only a model for the same job."""

from pathlib import Path

import polars as pl
import pytest

import dayzero as dz
from dayzero.store.log import Store
from dayzero.store.recipe import remembered
from tests.live.clients import client_of, metric
from tests.live.servers import wait_for
from tests.live.store.support import wait_for_lapses

FORMAT_1 = Path(__file__).parents[1] / "formats" / "v1"


def test_untyped_actions_with_lapses_are_refitted_as_actions(logs, run):
    clicks = logs["actions"].events
    dz.import_log(clicks, store="feed.db")
    dz.fit(clicks, model="popular", seed=7, live_window="3d", output="feed.dz")
    with dz.load("feed.dz", store="feed.db", label_window="0") as rec:
        rec.show([{"user": "u1", "item": f"a{number}"} for number in range(1, 20)])
        wait_for_lapses("feed.db", rec)

    assert run("fit", "--store", "feed.db", "-o", "again.dz").code == 0
    again = dz.load("again.dz").describe()
    assert (again["log"], again["model"], again["skips"]) == ("actions", "popular", 19)
    assert again["settings"]["seed"] == 7
    assert again["options"]["live_window"] == "P3D"

    told = dz.fit(store="feed.db", seed=8, live_window="1d").describe()
    assert (told["model"], told["settings"]["seed"], told["options"]["live_window"]) == ("popular", 8, "P1D")
    assert dz.fit(store="feed.db", model="popular", likes_only=False).describe()["log"] == "impressions"


def test_another_model_does_not_inherit_the_settings(feed):
    dz.import_log(feed.past, store="feed.db")
    dz.fit(feed.past, model="popular", seed=7, output="feed.dz")
    dz.load("feed.dz", store="feed.db").close()
    assert dz.fit(store="feed.db", model="user-rate").describe()["settings"]["seed"] == 0


def test_a_remembered_kind_may_name_a_column_that_the_store_lacks(feed):
    events = feed.past.with_columns(session=pl.lit("s"))
    dz.import_log(events, store="feed.db")
    dz.fit(events, model="popular", kinds={"session": "ignore"}, output="feed.dz")
    dz.load("feed.dz", store="feed.db").close()
    assert dz.fit(store="feed.db").describe()["options"]["kinds"] == {"session": "ignore"}


def test_a_swap_refuses_another_kind_or_catalogue(feed, logs, caplog):
    dz.import_log(feed.past, store="feed.db")
    first = dz.fit(feed.past, items=feed.items, model="popular", output="feed.dz")
    other_titles = feed.items.with_columns(title="Other " + pl.col("title"))
    wrong = [
        (logs["actions"].events, None, "fitted on actions"),
        (feed.past.with_columns(item="x" + pl.col("item")), None, "another catalogue"),
        (feed.past, other_titles, "another catalogue"),
    ]
    with client_of(Path("feed.dz"), "feed.db") as client:
        for count, (events, items, reason) in enumerate(wrong, 1):
            caplog.clear()
            dz.fit(events, items=items, model="popular", output="feed.dz")
            wait_for(lambda reason=reason: reason in caplog.text)
            assert metric(client, 'model_swaps_total{outcome="refused"}') == count
        assert client.service.current.version == first.version
        assert dz.fit(store="feed.db").describe()["log"] == "impressions"

        right = dz.fit(feed.events, items=feed.items, model="user-rate", output="feed.dz")
        wait_for(lambda: client.service.current.version == right.version)


def test_a_rollback_brings_its_recipe_back(feed):
    dz.import_log(feed.past, store="feed.db")
    for name in ("popular", "user-rate"):
        dz.fit(feed.past, model=name, output=f"{name}.dz")
    for name in ("popular", "user-rate", "popular"):
        dz.load(f"{name}.dz", store="feed.db").close()
    assert dz.fit(store="feed.db").describe()["model"] == "popular"
    with pytest.raises(dz.InputError, match="no model"):
        dz.fit(store="feed.db", model="bias")


def test_sizes_that_were_left_open_stay_open(logs):
    dz.fit(logs["ratings"].events, model="bias", seed=3, output="ratings.dz")
    with dz.load("ratings.dz", store="feed.db"), Store("feed.db") as store:
        assert remembered(store.reader).settings == {"seed": 3}


@pytest.mark.parametrize(("name", "expected"), [("nlba", {"width": 4}), ("ratings", {"sweeps": 10})])
def test_a_format_1_model_gives_its_settings(name, expected):
    with dz.load(FORMAT_1 / f"{name}.dz", store="feed.db"), Store("feed.db") as store:
        assert remembered(store.reader).settings.items() >= expected.items()


def test_a_restart_refuses_what_a_swap_refused_unless_it_is_forced(feed, logs):
    model = Path("feed.dz")
    dz.fit(feed.past, model="popular", output=model)
    with client_of(model, "feed.db") as client:
        wrong = dz.fit(logs["actions"].events, model="popular", output=model)
        wait_for(lambda: client.service.swaps["refused"])
    with pytest.raises(dz.InputError, match=r"feed\.dz was refused.*--force"):
        client_of(model, "feed.db")

    dz.load(model, store="feed.db", force=True).close()
    with client_of(model, "feed.db") as client:
        assert client.service.current.version == wrong.version


def test_a_rebuild_after_a_restore_does_not_take_a_refused_file(feed, logs):
    first = dz.fit(feed.past, model="popular", output="feed.dz")
    with dz.load("feed.dz", store="feed.db") as rec:
        dz.fit(logs["actions"].events, model="popular", output="feed.dz")
        with pytest.raises(dz.StoreError, match="fitted on actions"):
            rec._replica.follower._rebuild()
        assert rec.version == first.version

"""The report counts each impression once, and its intervals mean what they say."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.base.units import DAY
from dayzero.evaluation.click_rates import groups_by
from dayzero.server import live_results
from dayzero.store.log import Store
from dayzero.store.outcomes import Outcomes, read_outcomes
from tests.live.clients import client_of
from tests.live.store.support import ago, like, log_of, sqlite_only, wait_for_lapses


def shown(user, *items, **more):
    return [{"id": f"{user}-{item}", "user": user, "item": item} | more for item in items]


def test_each_way_that_an_impression_ends_is_counted_once(replica, store):
    waiting = replica(label_window="1h")
    hasty = replica(label_window="0")
    hasty.record([like("ana", "a4", id="ana-a4"), like("ana", "a5"), like("ana", "a9")])  # before any impression
    hasty.show(shown("ana", "a1", "a2", "a4", "a5") + shown("gone", "a1"), experiment="control")
    wait_for_lapses(store, hasty)
    hasty.record(like("ana", "a2"))  # late
    hasty.forget("gone")
    for _ in range(2):
        waiting.show(shown("bo", "a1", "a3", "unheard-of"), experiment="new")
    waiting.show(shown("cy", "a1", time=ago(days=8)) + shown("cy", "a2"))
    waiting.record(like("bo", "a3"))

    report = dz.live_report(store)
    control, new = report.experiments
    assert (control.name, control.users, control.impressions, control.clicks) == ("control", 1, 4, 3)
    assert (new.name, new.impressions, new.clicks) == ("new", 3, 1)
    assert new.coverage == pytest.approx(3 / waiting.status().live_items)
    assert [(group.name, group.impressions) for group in report.models] == [(waiting.version, 8)]
    assert "No two groups can be compared" in report.verdict
    assert dz.live_report(store, "9d").impressions == 9


def test_an_impression_that_closes_during_a_report_is_counted_once(replica, store, monkeypatch):
    rec = replica(label_window="1h")
    items = [f"a{n}" for n in range(20)]
    rec.show(shown("ana", *items))
    with Store(store) as opened:
        query = opened.reader.query

        def after_a_like(*arguments):
            rec.record(like("ana", items.pop()))
            return query(*arguments)

        monkeypatch.setattr(opened.reader, "query", after_a_like)
        assert read_outcomes(opened.reader, since=0).by_user["impressions"].sum() == 20


@sqlite_only
def test_a_dislike_is_no_click_and_an_item_is_new_until_it_has_events(store, tmp_path):
    events = [{"user": f"u{n}", "item": f"i{n % 2}", "type": "hide" if n < 2 else "view"} for n in range(20)]
    dz.fit(events, model="popular", weights={"hide": -1}).save(tmp_path / "shop.dz")
    with dz.load(tmp_path / "shop.dz", store=store) as rec:
        rec.show(shown("ana", "i0", "i1", "fresh") + shown("bo", "i0"))
        rec.record([{"user": "ana", "item": "i0", "type": "hide"}, {"user": "ana", "item": "i1", "type": "view"}])
    (group,) = dz.live_report(store).models
    assert group.click_rate == 0.25
    assert group.new_item_share == 0.25


def simulated(random, lift=0.0, arms=("control", "b"), users=300):
    """Users differ widely in how much they see and in how readily they click."""
    size = users * len(arms)
    impressions = np.ceil(random.lognormal(3, 0.8, size)).astype(int)
    experiment = np.repeat(arms, users)
    chance = random.beta(1, 9, size) + lift * (experiment != "control")
    by_user = pl.DataFrame(
        {
            "experiment": experiment,
            "user": np.arange(size),
            "impressions": impressions,
            "clicks": random.binomial(impressions, chance.clip(0, 1)),
        }
    ).with_columns(new=0, first=0, last=pl.lit(DAY), on_offer=1)
    return Outcomes(by_user, pl.DataFrame({"experiment": arms}).with_columns(item=1), 0, False)


def share_found(trials, **settings):
    random = np.random.default_rng(0)
    found = 0
    for _ in range(trials):
        _, *others = groups_by(simulated(random, **settings), "experiment")
        found += any(not group.difference_low < 0 < group.difference_high for group in others)
    return found / trials


def test_an_a_a_test_raises_a_false_alarm_one_time_in_twenty():
    assert 0.025 < share_found(400) < 0.075


def test_more_groups_raise_no_more_false_alarms():
    assert share_found(100, arms=("control", *"abcdef")) < 0.1


def test_a_planted_difference_is_found():
    assert share_found(20, lift=0.05) >= 0.9


def test_groups_that_took_turns_are_not_compared():
    outcomes = simulated(np.random.default_rng(0), lift=0.05)
    delay = pl.when(pl.col("experiment") == "b").then(DAY).otherwise(0)
    later = outcomes.by_user.with_columns(pl.col("first", "last") + delay)
    assert groups_by(outcomes._replace(by_user=later), "experiment")[1].difference is None


@sqlite_only
def test_two_servers_on_one_store_are_an_a_b_test(model, fitted, store, run, tmp_path):
    fitted("popular").save(other := tmp_path / "other.dz")
    moments = {"a1": ago(days=2), "a2": ago(days=1), "a3": ago(hours=12), "a4": ago(hours=1)}
    label = "<b>[new]"
    with client_of(model, store) as first, client_of(other, store) as second:
        for client, experiment, most_clicks in [(first, "control", 2), (second, label, 4)]:
            users = [f"{experiment}{n}" for n in range(60)]
            rows = [
                {"user": user, "item": item, "time": time.isoformat(), "position": int(item[1])}
                for user in users
                for item, time in moments.items()
            ]
            assert client.post("/v1/impressions", json={"impressions": rows, "experiment": experiment}).is_success
            likes = [like(user, f"a{n + 1}") for place, user in enumerate(users) for n in range(place % most_clicks)]
            assert client.post("/v1/events", json={"events": likes}).is_success
        reply = first.get("/v1/report?since=3d").json()
        assert first.get("/v1/report?since=soon").status_code == 422
        versions = {client.service.current.version for client in (first, second)}

    assert {group["name"] for group in reply["models"]} == versions
    assert [group["click_rate"] for group in reply["experiments"]] == [0.125, 0.375]
    assert f'"{label}" is ahead of "control": +25.00' in reply["verdict"]
    assert json.loads(log_of(store)[0].placement)["position"] == 1
    assert json.loads(run("report", store, "--json").out)["experiments"] == reply["experiments"]
    printed = run("report", store, "--html", "live.html").out
    assert printed.count(label) == 2
    assert "37.50%" in printed
    page = Path("live.html").read_text()
    assert "37.50%" in page
    assert label not in page


@sqlite_only
def test_the_route_reads_only_the_latest_records_and_keeps_its_answer(model, store, monkeypatch):
    monkeypatch.setattr(live_results, "MOST_RECORDS", 10)
    with client_of(model, store) as client:
        rec = client.service.current
        assert "No impressions" in client.get("/v1/report?since=1d").json()["verdict"]
        for number in range(30):
            rec.show(shown(f"user{number}", "a1"))
            rec.record(like(f"user{number}", "a1"))
        reply = client.get("/v1/report").json()
        assert reply["truncated"]
        assert reply["impressions"] == 9  # the first of the ten was shown before its record
        assert client.get("/v1/report?since=1d").json()["impressions"] == 0

        for number in range(12):
            rec.show(shown(f"user{number}", "a2"))
        (group,) = client.get("/v1/report?since=2d").json()["models"]
        assert (group["impressions"], group["clicks"]) == (9, 0)

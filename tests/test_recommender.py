import json
import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.numpy
from polars.testing import assert_frame_equal

import dayzero as dz
from dayzero.base import model_file


def test_recommend_is_rank_over_live_unseen_items(feed, fitted):
    rec = fitted()
    rec.remove_items(["a199", "a198"])
    user = feed.past["user"].mode()[0]
    seen = set(feed.past.filter(user=user)["item"])
    assert len(seen) > 64  # more than the history holds
    rest = [item for item in feed.items["item"] if item not in seen | {"a199", "a198", "a197"}]
    at = feed.events["time"].max()  # when all are published
    listed = rec.recommend(user, k=1000, exclude=["a197"], at=at)
    assert_frame_equal(listed, rec.rank(user, rest, at=at), check_row_order=False)
    assert rec.recommend(user, k=7)["score"].is_sorted(descending=True)


def test_fewer_items_than_k(feed, fitted):
    rec = fitted()
    assert rec.remove_items(feed.items["item"][3:]) == 197
    rec.observe([{"user": "x", "item": item, "label": 1} for item in ("a1", "a2", "a9")])
    assert rec.recommend("x", k=10)["item"].to_list() == ["a3"]
    rec.observe({"user": "x", "item": "a3", "label": 0})
    assert rec.recommend("x").shape == (0, 2)
    rec.add_items(feed.items[9])
    assert rec.recommend("x")["item"].to_list() == ["a10"]


def test_recommend_all_agrees_with_recommend(fitted):
    rec = fitted()
    table = pl.concat(rec.recommend_all(k=3))
    assert table["user"].n_unique() == 40
    assert_frame_equal(table.filter(user="u7").select("item", "score"), rec.recommend("u7", k=3))


def test_an_id_is_the_same_in_any_type(feed):
    rec = dz.fit(feed.past.with_columns(pl.col("user").str.slice(1).cast(pl.Int64)), model="user-rate")
    expected = rec.rank(7, ["a1"])["score"][0]
    assert expected != rec.rank("007", ["a1"])["score"][0]
    assert [rec.rank(user, ["a1"])["score"][0] for user in ("7", 7.0, np.int64(7), np.float32(7))] == [expected] * 4
    pairs = pd.DataFrame({"user": [7, None], "item": "a1"}).dropna()
    assert rec.predict(pairs)["prediction"].to_list() == [expected]


def test_predict_keeps_its_rows_and_changes_nothing(feed, fitted):
    rec, pairs = fitted(), feed.future.reverse().with_columns(note=pl.lit("kept"))
    before = rec.predict(pairs)
    assert_frame_equal(rec.predict(pairs, events=feed.future).drop("prediction"), pairs)
    assert_frame_equal(rec.predict(pairs), before)


def test_the_past_cannot_be_asked_about(feed, fitted):
    with pytest.raises(dz.InputError, match=r"row 1: time.*evaluate"):
        fitted().predict(feed.past)
    with pytest.raises(dz.InputError, match="evaluate"):
        fitted().rank("u1", ["a1"], at=feed.past["time"][-1])


def test_a_bad_batch_applies_nothing(fitted):
    rec = fitted()
    before = rec.recommend("u1"), rec.describe()
    with pytest.raises(dz.InputError, match=r"row 2: label \"5\""):
        rec.observe([{"user": "u1", "item": "new", "label": 1}, {"user": "u1", "item": "a2", "label": 5}])
    with pytest.raises(dz.InputError, match=r'\(item "b"\): minutes "long"'):
        rec.add_items({"item": ["a", "b"], "minutes": ["3", "long"]})
    assert_frame_equal(rec.recommend("u1"), before[0])
    assert rec.describe() == before[1]


@pytest.mark.parametrize("model", ["auto", "mf", "lwa"])
def test_a_forgotten_user_is_a_stranger(model, fitted, tmp_path):
    rec = fitted(model)
    other = rec.recommend("u12")
    rec.forget("u11")
    rec.save(tmp_path / "m.dz")
    rec = dz.load(tmp_path / "m.dz")
    assert b'"u11"' not in (tmp_path / "m.dz").read_bytes()
    assert_frame_equal(rec.recommend("u11", k=500), rec.recommend("stranger", k=500))
    assert_frame_equal(rec.recommend("u12"), other)


def test_close_numbers_give_close_scores(fitted):
    rec, prices = fitted(), np.arange(1, 12, 0.02)
    rec.add_items({"item": [f"p{n:03}" for n in range(len(prices))], "minutes": prices})
    scores = rec.rank("u1", [f"p{n:03}" for n in range(len(prices))]).sort("item")["score"].to_numpy()
    assert np.abs(np.diff(scores)).max() < 0.02


def test_context_must_be_one_of_the_models(feed):
    events = feed.past.with_columns(place=pl.when(label=1).then(pl.lit("top")).otherwise(pl.lit("foot")))
    rec = dz.fit(events, context="place", epochs=1)
    top, foot, _ = (rec.rank("u1", ["a1"], context=c)["score"][0] for c in ({"place": "top"}, {"Place": "foot"}, None))
    assert top > foot + 0.5
    with pytest.raises(dz.InputError, match='"palce" is not a context'):
        rec.rank("u1", ["a1"], context={"palce": "top"})


def test_threads_lose_nothing(fitted):
    rec = fitted()

    def work(number):
        rec.add_items({"item": f"t{number}", "title": "Inside the new night train"})
        rec.observe({"user": "busy", "item": f"t{number}", "label": 1})
        return len(rec.recommend("busy", k=5))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(60))) == {5}
    assert len(rec.recommend("busy", k=1000)) == 200


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-10], "cut off"),
        (lambda data: b"", "cut off"),
        (lambda data: b"user,item\n" * 9, "not a dayzero model"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "altered"),
        (lambda data: data.replace(b"engagement", b"engagemenx"), "altered"),
        (lambda data: safetensors.numpy.save({"a": np.zeros(1)}), "not a dayzero model"),
        (lambda data: safetensors.numpy.save({}, {"dayzero": json.dumps({"format": 99})}), "format 99.*Upgrade"),
    ],
)
def test_a_damaged_model_file_is_refused(damage, message, fitted, tmp_path):
    path = tmp_path / "m.dz"
    fitted("lwa").save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(dz.ModelFileError, match=message):
        dz.load(path)


def test_a_failed_save_leaves_the_old_file_whole(fitted, tmp_path, monkeypatch):
    def fill_the_disk(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    fitted("lwa").save(tmp_path / "m.dz")
    monkeypatch.setattr(model_file.safetensors.numpy, "save_file", fill_the_disk)
    with pytest.raises(dz.InputError, match="No space left"):
        fitted("nlba").save(tmp_path / "m.dz")
    assert [path.name for path in tmp_path.iterdir()] == ["m.dz"]
    assert dz.load(tmp_path / "m.dz").describe()["model"] == "lwa"


def test_a_log_of_50_rows_gives_a_usable_model():
    events = pl.DataFrame({"user": np.arange(50) % 25, "item": ["good", "bad"] * 25, "time": range(50)})
    rec = dz.fit(events.with_columns(label=pl.col("item") == "good"))
    assert rec.recommend("new")["item"].to_list() == ["good", "bad"]


def test_events_with_no_time_happen_now(fitted):
    rec = fitted()
    assert len(rec.recommend("u1", max_age="30d"))
    rec.add_items({"item": "undated"})
    rec.observe({"user": "x", "item": "a1", "label": 1})
    assert rec.describe()["newest_event"] > f"{datetime.now(UTC) - timedelta(minutes=10):%Y-%m-%dT%H:%M}"
    assert rec.recommend("u1", max_age="1h")["item"].to_list() == ["undated"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_and_does_not_hang(fitted):
    rec = fitted()

    def child():
        signal.alarm(60)
        for write in (rec.observe, rec.add_items):
            with pytest.raises(dz.DayzeroError, match="forked"):
                write({"user": "x", "item": "a1", "label": 1})

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0

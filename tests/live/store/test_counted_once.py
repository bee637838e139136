"""Files, a store and a model hold some of the same events. Each counts once."""

import polars as pl
import pytest

import dayzero as dz
from dayzero.bundle import learned
from dayzero.bundle.idle import evict_idle_users
from dayzero.data.times import clock
from tests.live.store.support import ago, counted, like, log_of, offered, scores, sqlite_only, training_rows, with_rows

pytestmark = sqlite_only
OLD = 3000
PAIRS = [(f"live-{n}", f"a{n + 1}") for n in range(20)]


@pytest.fixture
def old(feed):
    return feed.events[:OLD]


@pytest.fixture
def serving(old, refit, replica):
    return replica(refit(old))


def likes(**more):
    return [like(user, item, **more) for user, item in PAIRS]


@pytest.mark.parametrize("digest_size", [500_000, 1])
def test_live_events_that_the_files_lack_are_kept(digest_size, serving, old, refit, replica, monkeypatch):
    monkeypatch.setattr(learned, "_MOST_EVENTS", digest_size)
    serving.record(likes(time=ago(hours=3)) + likes(time=ago(hours=2)))
    files = with_rows(old, [like("other", "a1", time=ago(hours=1))])
    assert counted(replica(refit(files))) == OLD + 41


@pytest.mark.parametrize("digest_size", [500_000, 1])
def test_an_imported_log_is_not_counted_again(digest_size, store, old, feed, refit, replica, monkeypatch):
    monkeypatch.setattr(learned, "_MOST_EVENTS", digest_size)
    rec = replica(refit(old))
    dz.import_log(with_rows(old, likes(time=ago(hours=1))), store=store)
    rec.sync()
    assert counted(rec) == OLD + 20


@pytest.mark.parametrize("logged", ["at the impression", "at the like", "as a skip and a like"])
def test_an_impression_and_its_like_are_the_files_rows(logged, serving, store, old, refit, replica):
    shown_at = ago(minutes=5)
    serving.show([{"user": user, "item": item, "time": shown_at} for user, item in PAIRS])
    serving.record(likes())
    rows = {
        "at the impression": likes(time=shown_at),
        "at the like": likes(time=ago()),
        "as a skip and a like": likes(time=shown_at, label=0) + likes(time=ago()),
    }
    files = with_rows(old, rows[logged])
    assert counted(replica(refit(files))) == OLD + 20
    assert counted(replica(refit(files, store=store))) == OLD + 20
    assert dz.import_log(files, store=store)["events"] == OLD


def test_likes_with_no_time_are_the_ones_that_the_app_logged(serving, store, old, refit, replica):
    serving.record(likes())
    files = with_rows(old, likes(time=ago(seconds=2)))
    from_files = replica(refit(files))
    assert counted(from_files) == counted(replica(refit(files, store=store))) == OLD + 20
    assert dz.import_log(files, store=store) == {"events": OLD, "skipped": 20, "items": 0, "users": 0}
    assert dz.import_log(files, store=store)["events"] == 0
    from_files.sync()
    assert counted(from_files) == counted(replica(refit(store=store))) == OLD + 20


def test_true_repeats_all_count(serving, store, old, refit, replica):
    serving.record(likes() + likes())
    files = with_rows(old, likes(time=ago(hours=1)) + likes(time=ago()))
    fitted_on_both = refit(files, store=store)
    serving.record(likes())
    for path in (refit(files), fitted_on_both):
        assert counted(replica(path)) == OLD + 80


def test_a_model_that_observed_events_before_it_was_saved_knows_them(old, feed, refit, replica, store):
    rec = dz.load(path := refit(old))
    rec.observe(feed.events[OLD:])
    rec.save(path)
    dz.import_log(feed.events, store=store)
    assert counted(replica(path)) == len(feed.events)


def test_actions_with_no_times_are_imported_once_whatever_the_day(old, store, monkeypatch):
    clicks = old.filter(label=1).select("user", "item")
    assert dz.import_log(clicks, store=store)["events"] == len(clicks)
    monkeypatch.setattr("dayzero.data.timeless.clock", lambda: int(ago(days=3).timestamp() * 1e6))
    assert dz.import_log(clicks, store=store)["events"] == 0


def test_a_store_without_the_history_is_not_fitted_alone(serving, store, old, refit):
    serving.record(likes() + likes(label=0))
    with pytest.raises(dz.InputError, match=r"lacks the history.*3,000 events.*dayzero import"):
        refit(store=store)
    dz.import_log(old, store=store)
    assert dz.load(refit(store=store)).describe()["events"] == OLD + 40


@pytest.mark.parametrize("imported_first", [True, False])
def test_an_import_undoes_no_live_change(imported_first, store, old, feed, refit, replica):
    if imported_first:
        dz.import_log(old, items=feed.items, store=store)
    rec = replica(refit(old, items=feed.items))
    rec.remove_items(["a1"])
    rec.add_items({"item": "a2", "title": "Changed live"})
    dz.import_log(old, items=feed.items, store=store)
    size = len(log_of(store))
    assert dz.import_log(old, items=feed.items, store=store) == {"events": 0, "skipped": OLD, "items": 0, "users": 0}
    assert len(log_of(store)) == size
    rec.sync()
    for each in (rec, replica(refit(store=store))):
        assert "a1" not in offered(each)
        assert each.titles(["a2"]) == ["Changed live"]

    dz.import_log(old, items=feed.items[:2].with_columns(title=pl.lit("Changed in the file")), store=store)
    rec.sync()
    assert "a1" not in offered(rec)
    assert rec.titles(["a2"]) == ["Changed in the file"]


def test_the_later_of_two_ratings_on_one_date_stands(store, old, refit, replica):
    ratings = old.select("user", "item", "time", rating=1.0 + 4 * pl.col("label"))
    rec = replica(refit(ratings, model="bias"))
    given = [{"user": "x", "item": "a1", "time": ago(days=1), "rating": 5}]
    rec.record(given)
    rec.record([given[0] | {"rating": 2}])
    files = with_rows(ratings, given)
    for each in (rec, replica(refit(files, model="bias")), dz.load(refit(files, model="bias", store=store))):
        assert each.history("x")["rating"].to_list() == [2]


def test_views_and_purchases_that_were_sent_as_events_are_joined_for_a_fit(store, replica):
    rec = replica()
    rec.record([like(f"v{n}", "a1", label=0, time=ago(hours=2)) for n in range(200)])
    rec.record([like(f"v{n}", "a1", time=ago(hours=1)) for n in range(50)])
    assert training_rows(store)["value"].sort().to_list() == [0] * 150 + [1] * 50


@pytest.mark.parametrize("observed", [False, True])
def test_idle_users_stay_until_all_that_was_learned_is_imported(observed, store, old, refit, replica, monkeypatch):
    monkeypatch.setattr(learned, "_MOST_EVENTS", 1)
    early = [like("early", item, time=old["time"][0]) for item in ("a1", "a2")]
    late = [like("late", "a1", time=ago(hours=1))]
    path = refit(with_rows(old, early if observed else early + late))
    if observed:
        saved = dz.load(path)
        saved.observe(late)
        saved.save(path)
    rec = replica(path)

    for files in (with_rows(old, early[1:]), with_rows(old, early + late)):
        list(evict_idle_users(rec._shared, clock()))
        assert rec.knows("early")
        dz.import_log(files, store=store)
        rec.sync()
    assert counted(rec) == OLD + 3
    list(evict_idle_users(rec._shared, clock()))
    assert rec.describe()["known_users"] == 0


def test_ignored_impressions_of_a_large_log_are_not_counted_again(store, old, refit, replica, monkeypatch):
    monkeypatch.setattr(learned, "_MOST_EVENTS", 1)
    rec = replica(refit(old, model="auto", likes_only=True, epochs=1))
    before = scores(rec)
    dz.import_log(old, store=store, likes_only=True)
    rec.sync()
    assert scores(rec).tolist() == before.tolist()

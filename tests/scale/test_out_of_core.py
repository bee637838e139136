"""A log on disk gives what the same log gives in memory."""

import itertools
import shutil
import subprocess
import sys
import time
import weakref
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import dayzero as dz
from dayzero.base.arrays import end_to_end, flat
from dayzero.base.log import Log
from dayzero.data import spool
from dayzero.data.events import Events
from dayzero.evaluation import predictions, split
from dayzero.models.engagement.training import block_store, examples
from dayzero.models.replay import Backlog
from dayzero.runtime.temporary import TempFolder
from dayzero.training import set_aside
from dayzero.training.prepared import PreparedData

QUICK = {"epochs": 0.3}
QUICK_RATINGS = {"passes": 3, "sweeps": 6, "hidden": 4, "rank": 2}


@pytest.fixture
def never_whole(monkeypatch):
    """Fail if a log on disk is loaded whole."""

    def frame(events):
        assert isinstance(events.rows, pl.DataFrame)
        return events.rows

    monkeypatch.setattr(Events, "frame", property(frame))


def awkward(events):
    """With ties in time, outcomes that arrive out of order, and context columns of several types."""
    row = pl.int_range(pl.len())
    return events.with_columns(pl.col("time").dt.truncate("6h")).with_columns(
        known_at=pl.col("time") + pl.duration(hours=row % 30),
        Slot=(row % 3).cast(pl.String).cast(pl.Categorical),
        wait=pl.when(row % 5 > 0).then(pl.duration(seconds=row % 7)),
    )


@pytest.mark.parametrize("options", [{}, {"keep_skips": 0.5}, {"model": "popular"}, {"context": ["Slot", "wait"]}])
def test_a_folder_gives_the_same_model(feed, shrink, scatter, never_whole, options):
    events = awkward(feed.events) if "context" in options else feed.events
    expected = dz.fit(events, items=feed.items, until=feed.cut, **QUICK, **options)
    shrink()
    found = dz.fit(scatter(events), items=feed.items, until=feed.cut, **QUICK, **options)
    assert found.describe() | {"version": ""} == expected.describe() | {"version": ""}
    assert_frame_equal(found.recommend("u1", 200), expected.recommend("u1", 200), check_exact=True)


def test_a_model_is_let_go_before_its_figures_are_worked_out(feed, monkeypatch):
    models = []
    held = []
    fit = PreparedData.fit

    def watched_fit(*arguments):
        bundle = fit(*arguments)
        models.extend([weakref.ref(bundle.model), weakref.ref(bundle.catalogue)])
        return bundle

    def watched_rows(whole):
        held.append([model() for model in models])
        return split.measured_rows(whole)

    monkeypatch.setattr(PreparedData, "fit", watched_fit)
    monkeypatch.setattr(predictions, "measured_rows", watched_rows)
    dz.evaluate(feed.events, models=["popular"])
    assert held == [[None, None]]


def test_likes_alone_may_be_sampled_in_parts(feed, shrink, scatter, monkeypatch):
    monkeypatch.setattr(examples, "_LIKES_AT_ONCE", 300)
    options = {"items": feed.items, "model": "lwa", "likes_only": True, **QUICK}
    expected = dz.fit(feed.events, **options).recommend("u1")
    shrink()
    assert_frame_equal(dz.fit(scatter(feed.events), **options).recommend("u1"), expected, check_exact=True)


def test_ratings_in_a_folder_give_the_same_model(ratings, shrink, scatter, never_whole):
    expected = dz.fit(ratings, **QUICK_RATINGS).recommend("u1", 200)
    shrink()
    assert_frame_equal(dz.fit(scatter(ratings), **QUICK_RATINGS).recommend("u1", 200), expected, check_exact=True)


def test_globs_and_partition_folders(feed, tmp_path):
    feed.events.write_parquet(tmp_path / "log", partition_by="label")
    for path in (tmp_path / "log").rglob("*.parquet"):  # as Spark writes them, without the column
        pl.read_parquet(path, hive_partitioning=False).drop("label").write_parquet(path)
    (tmp_path / "log" / "_SUCCESS").write_text("not a table")
    expected = dz.fit(feed.events, model="popular").recommend("u1")
    for source in ("log", "log/*", "log/**/*.parquet"):
        assert_frame_equal(dz.fit(tmp_path / source, model="popular").recommend("u1"), expected)
    with pytest.raises(dz.InputError, match=r"nothing-\*.parquet cannot be read"):
        dz.fit(tmp_path / "nothing-*.parquet")
    feed.events.write_parquet(tmp_path / "log" / "backup.parquet")
    with pytest.raises(dz.InputError, match="at different depths"):
        dz.fit(tmp_path / "log")


def test_only_folders_inside_the_log_are_columns(feed, tmp_path):
    (folder := tmp_path / "user=me" / "_private" / "log").mkdir(parents=True)
    feed.events.rename({"user": "userId"}).write_parquet(folder / "a.parquet")
    for source in (folder, folder / "*.parquet"):
        assert dz.fit(source, model="popular").describe()["users"] == feed.events["user"].n_unique()


def test_too_many_rows_are_refused(feed, shrink, scatter, monkeypatch):
    shrink()
    monkeypatch.setattr("dayzero.data.streaming.MOST_ROWS", 1000)
    with pytest.raises(dz.InputError, match="over 1,000 rows"):
        dz.fit(scatter(feed.events))


@pytest.mark.parametrize("options", [{}, {"sampling": "uniform"}, {"window": "2d"}, {"keep_skips": 0.2}], ids=str)
def test_blocks_on_disk_hold_the_rows_of_memory(feed, shrink, training_replay, options):
    def replay():
        return training_replay(
            "auto", awkward(feed.events), feed.items, None, {"context": "Slot"}, history=5, **options
        )

    expected = replay().in_memory()
    shrink(blocks=True)
    found = replay().on_disk().training_set()

    def rows(blocks):
        arrays = flat(end_to_end([block.load() for block in blocks]))
        columns = [each if each.dtype == np.int32 else each.astype(np.float16) for each in arrays]
        return sorted(np.hstack([each.reshape(len(each), -1) for each in columns]).tolist())

    assert len(found.older) > 1
    assert rows(found.older) == rows(expected.older)
    assert rows(found.latest) == rows(expected.latest)
    np.testing.assert_array_equal(found.scalers.pair, expected.scalers.pair)


def test_one_busy_user_does_not_fill_a_block(feed, shrink, training_replay):
    shrink(blocks=True)
    found = training_replay("nlba", feed.events.with_columns(user=pl.lit("only"))).on_disk().training_set()
    assert max(block.rows for block in found.older) < 2 * block_store.BLOCK_ROWS


def test_training_from_disk_learns_as_well(planted, shrink, monkeypatch):
    shrink(blocks=True)
    monkeypatch.setattr(block_store, "BLOCK_ROWS", 4000)
    assert planted.auroc(dz.fit(planted.past, items=planted.items)) == pytest.approx(planted.usual, abs=0.004)


@pytest.mark.parametrize("model", ["trees", "mf"])
def test_other_models_train_from_disk(feed, shrink, model):
    shrink(blocks=True)
    scores = dz.fit(feed.past, items=feed.items, model=model, **QUICK).predict(feed.future)
    assert scores.select(pl.corr("prediction", "label")).item() > 0.05


@pytest.mark.parametrize("task", ["engagement", "ratings"])
def test_evaluate_gives_the_same_report(feed, ratings, shrink, scatter, tmp_path, task):
    log, options = (ratings, {"models": "bias"}) if task == "ratings" else (awkward(feed.events), QUICK)
    folder = scatter(log)
    expected = dz.evaluate(folder, items=feed.items, **options)
    shrink()
    found = dz.evaluate(folder, items=feed.items, predictions=tmp_path / "all.parquet", **options)
    assert found.protocol == expected.protocol
    assert_frame_equal(pl.read_parquet(tmp_path / "all.parquet"), expected.predictions, abs_tol=1e-5)
    assert_frame_equal(found.slices, expected.slices, abs_tol=1e-4)


def test_a_huge_test_is_measured_on_some_users(feed, shrink, scatter, never_whole, tmp_path, monkeypatch):
    shrink()
    monkeypatch.setattr(split, "MOST_MEASURED", 300)
    report = dz.evaluate(scatter(feed.events), models="popular", predictions=tmp_path / "all.parquet")
    every = pl.read_parquet(tmp_path / "all.parquet")
    assert len(every) == 800 > len(report.predictions)
    assert f"the {len(report.predictions)} rows of one user in 3" in report.protocol
    assert_frame_equal(every.join(report.predictions, on="user", how="semi", maintain_order="left"), report.predictions)


def test_predict_replays_a_folder_between_pairs(feed, fitted, shrink, scatter, never_whole, run):
    events, pairs = scatter(awkward(feed.events)), scatter(feed.future.drop("label"), "pairs")
    expected = fitted().predict(pairs, events=events)
    fitted().save("model.dz")
    shrink()
    spool.PART_ROWS = 100
    assert run("predict", "model.dz", pairs, "--events", events, "-o", "scores.parquet").code == 0
    assert_frame_equal(pl.read_parquet("scores.parquet"), expected, abs_tol=1e-5)


@settings(deadline=None, derandomize=True)
@given(*[st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), min_size=1, max_size=4)] * 2)
def test_each_query_follows_exactly_the_events_known_before_it(event_gaps, query_gaps):
    def rising(gaps):
        return np.split(np.cumsum(list(itertools.chain(*gaps))), np.cumsum(list(map(len, gaps)))[:-1])

    known = np.concatenate(rising(event_gaps))
    backlog = Backlog(Log.plain(part, part, part, part) for part in rising(event_gaps))
    folded = []
    for times in rising(query_gaps):
        answered = []
        for log, due in backlog.until(times):
            for moment in times[due]:
                assert [*folded, *log.known_at[log.known_at < moment]] == known[known < moment].tolist()
                answered.append(moment)
            folded += log.known_at.tolist()
        assert answered == times.tolist()
    assert [*folded, *itertools.chain(*(log.known_at for log in backlog.rest()))] == known.tolist()


def test_a_bad_row_in_a_late_part_is_named_and_nothing_is_left(feed, shrink, tmp_path):
    shrink()
    (temp := tmp_path / "temp").mkdir()
    feed.events.with_columns(feed.events["label"].clone().scatter(3456, 7)).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(dz.InputError, match='row 3457: label "7"'):
        dz.fit(tmp_path / "log.parquet", temp_dir=temp)
    assert not list(temp.iterdir())


def test_parts_cannot_read_times_in_different_units(feed, shrink, tmp_path):
    shrink()
    unit = pl.when(pl.int_range(pl.len()) < 2 * spool.PART_ROWS).then(pl.lit(1, pl.Int64)).otherwise(1000)
    feed.events.with_columns(time=1_600_000_000 * unit).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(dz.InputError, match="in one unit at first"):
        dz.fit(tmp_path / "log.parquet")


def test_temporary_files_go_where_told_and_are_removed(feed, shrink, scatter, tmp_path, monkeypatch):
    shrink(blocks=True)
    (temp := tmp_path / "it's [odd] *").mkdir()
    seen, finish = set(), block_store.BlockWriter.finish
    monkeypatch.setattr(
        block_store.BlockWriter, "finish", lambda *given: seen.update(temp.rglob("*.*")) or finish(*given)
    )
    dz.fit(scatter(feed.events), temp_dir=temp, label_delay=timedelta(hours=1), **QUICK)
    assert {".parquet", ".rows"} <= {path.suffix for path in seen}
    assert not list(temp.iterdir())
    with pytest.raises(dz.InputError, match="is not a folder"):
        dz.fit(feed.events, temp_dir=tmp_path / "missing")


def test_temporary_files_do_not_outlive_a_kill(tmp_path):
    script = (
        "import os, sys; from dayzero.runtime.temporary import TempFolder; temp = TempFolder(sys.argv[1]); "
        "temp.new_path().write_text('x'); print(os.listdir(sys.argv[1]), flush=True); os.kill(os.getpid(), 9)"
    )
    assert b"dayzero-" in subprocess.run([sys.executable, "-c", script, tmp_path], stdout=subprocess.PIPE).stdout
    deadline = time.monotonic() + 30
    while list(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("source", "option"), [("folder", "--temp-dir"), ("frame", "--checkpoint")])
def test_too_little_disk_is_refused_first(feed, shrink, scatter, tmp_path, monkeypatch, source, option):
    shrink(blocks=True)
    monkeypatch.setattr(set_aside, "MOST_BYTES_IN_MEMORY", np.inf)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(dz.DiskError, match=f"needs 0.. GB in .* {option}"):
        dz.fit(scatter(feed.events) if source == "folder" else feed.events, output=tmp_path / "model.dz")
    assert not list(tmp_path.glob("model*"))


def test_a_sort_on_disk_keeps_every_type_and_order(shrink):
    shrink()
    row = pl.int_range(1000)
    frame = pl.select(
        a=pl.when(row % 7 > 0).then(pl.lit(pl.Series(["b", "B", "é", "a'", "007"])).gather(row % 5)),
        A=pl.when(row % 3 > 0).then(row % 4),
        when=row.cast(pl.Datetime("ns", "Asia/Tokyo")),
        tags=pl.concat_list(row.cast(pl.String)),
        vector=pl.concat_arr(row / 2, row / 4),
        nothing=None,
    )
    with TempFolder() as temp:
        found = spool.gathered(frame.iter_slices(300), temp).sort("a", "A", "when").lazy().collect()
    assert_frame_equal(found, frame.sort("a", "A", "when"))

"""A fit that is stopped anywhere goes on to the same model, and does not repeat its work."""

import contextlib
import subprocess
import sys

import pytest

import dayzero as dz
from dayzero.api import fitting
from dayzero.base import model_file
from dayzero.runtime import checkpoints

RATINGS = {"passes": 4, "sweeps": 12, "hidden": 4, "rank": 2}


@pytest.fixture
def fit(monkeypatch, tmp_path):
    """Fit with a checkpoint at every chance. Gives the version, or None if stopped, and the progress reported."""
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)

    def run(events, stop_at=None, **options):
        steps = []

        def progress(stage, done, total):
            steps.append((stage, done))
            if steps[-1] == stop_at:
                raise KeyboardInterrupt

        monkeypatch.setattr(fitting, "progress_bar", lambda: contextlib.nullcontext(progress))
        try:
            return dz.fit(events, **{"checkpoint": tmp_path / "kept"} | options).version, steps
        except KeyboardInterrupt:
            return None, steps

    return run


def test_engagement_resumes_in_every_stage(feed, fit, shrink, scatter, tmp_path):
    shrink(blocks=True)
    log, options = scatter(feed.events), {"items": feed.items, "epochs": 0.7, "memory_slots": 4096}
    expected, steps = fit(log, **options, checkpoint=None)
    stops = [steps[3], ("Training", 9), ("Training", 65), ("Learning the latest rows", 1), steps[-2]]
    done = []
    for stop in [*stops, None]:
        version, resumed = fit(log, stop, **options)
        done += resumed[:-1] if stop else resumed
        assert version == (None if stop else expected)
    assert len(done) <= len(steps) + len(stops)
    assert not list((tmp_path / "kept").iterdir())


@pytest.mark.parametrize("model", ["auto", "bellkor"])
def test_ratings_resume_in_every_member(ratings, fit, model):
    expected, steps = fit(ratings, model=model, **RATINGS, checkpoint=None)
    for stop in steps[2::7]:
        assert fit(ratings, stop, model=model, **RATINGS)[0] is None
    version, resumed = fit(ratings, model=model, **RATINGS)
    assert version == expected
    assert len(resumed) < len(steps) / 2


def test_other_data_or_settings_start_again(feed, fit, tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "mine.fit").write_text("the user's own")
    flipped = feed.events.with_columns(feed.events["label"].clone().scatter(5, 1 - feed.events["label"][5]))
    for events, options in ((flipped, {}), (feed.events, {"seed": 1}), (feed.events, {"items": feed.items})):
        fit(feed.events, ("Training", 9), model="lwa", epochs=0.2)
        assert ("Training", 1) in fit(events, model="lwa", epochs=0.2, **options)[1]
        assert [path.name for path in (tmp_path / "kept").iterdir()] == ["mine.fit"]


@pytest.mark.parametrize("name", ["training", "block-1.rows"])
def test_a_damaged_checkpoint_is_refused(feed, fit, shrink, tmp_path, name):
    shrink(blocks=True)
    fit(feed.events, ("Training", 9), model="lwa")
    (path,) = tmp_path.rglob(name)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(dz.DiskError, match="is damaged"):
        fit(feed.events, model="lwa")


def test_the_same_fit_cannot_run_twice_at_once(tmp_path):
    with checkpoints.checkpoints_in(tmp_path, "ab") as first:
        with pytest.raises(dz.InputError, match="already running"), checkpoints.checkpoints_in(tmp_path, "ab"):
            pass
        with checkpoints.checkpoints_in(tmp_path, "cd"):
            assert first.folder.exists()


def test_the_command_resumes_after_a_real_kill(feed, run, tmp_path):
    feed.events.write_parquet("log.parquet")
    command = ["fit", "log.parquet", "--set", "epochs=0.5", "-o"]
    script = """
import contextlib, os
from dayzero import cli
from dayzero.api import fitting
from dayzero.runtime import checkpoints
checkpoints.SECONDS_BETWEEN = checkpoints._WORK_PER_SAVE = 0
progress = lambda *at: at[:2] == ("Training", 20) and os.kill(os.getpid(), 9)
fitting.progress_bar = lambda: contextlib.nullcontext(progress)
cli.main()
"""
    assert subprocess.run([sys.executable, "-c", script, *command, "resumed.dz"]).returncode == -9
    assert "Resuming training" in run(*command, "resumed.dz").err
    run(*command, "whole.dz")
    assert (tmp_path / "resumed.dz").read_bytes() == (tmp_path / "whole.dz").read_bytes()
    assert dz.load("resumed.dz").version == dz.fit("log.parquet", epochs=0.5).version
    assert not list(tmp_path.glob("*.checkpoint"))


def test_a_failed_save_loses_no_work(feed, fit, tmp_path, monkeypatch):
    def full_disk(*_):
        raise dz.InputError("No space left on device.")

    with monkeypatch.context() as patch:
        patch.setattr(model_file, "write", full_disk)
        with pytest.raises(dz.InputError):
            fit(feed.events, model="lwa", epochs=0.2, output=tmp_path / "model.dz")
    assert "Training" not in dict(fit(feed.events, model="lwa", epochs=0.2)[1])


def test_actions_resume_in_every_stage_and_out_of_core(feed, fit, shrink, scatter):
    actions = feed.events.drop("label")
    options = {"items": feed.items, "epochs": 1.2, "negatives": 8}
    expected, steps = fit(actions, **options, checkpoint=None)
    shrink()
    log = scatter(actions)
    for stop in (steps[1], ("Training", 9), ("Learning the latest rows", 2)):
        assert fit(log, stop, **options)[0] is None
    version, resumed = fit(log, **options)
    assert version == expected
    assert len(resumed) < len(steps) / 2

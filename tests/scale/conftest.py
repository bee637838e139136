from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.stats import mannwhitneyu

import dayzero as dz
from dayzero.data import spool
from dayzero.data.dataset import read_dataset
from dayzero.data.options import DataOptions
from dayzero.models.engagement import fitting
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.training import block_store, replay
from dayzero.models.specs import find_spec
from dayzero.runtime.job import Job
from dayzero.training import set_aside
from dayzero.training.prepared import PreparedData


@pytest.fixture
def shrink(monkeypatch):
    """Make a few thousand rows count as large: the log, and with `blocks` the training rows too."""

    def apply(blocks=False):
        monkeypatch.setattr(spool, "PART_ROWS", 450)
        monkeypatch.setattr(set_aside, "MOST_BYTES_IN_MEMORY", 0)
        if blocks:
            monkeypatch.setattr(replay, "MOST_IN_MEMORY", 0)
            monkeypatch.setattr(block_store, "BLOCK_ROWS", 700)

    return apply


@pytest.fixture
def training_replay():
    """Starts the replay that fitting a model would. Its temporary files last as long as the test."""
    job = Job()

    def start(model, events, items=None, users=None, options=None, **settings):
        inputs = PreparedData(read_dataset(events, items, users, DataOptions(**options or {}))).inputs()
        architecture = find_spec("impressions", model).architecture
        config, state = fitting.start(architecture, EngagementSettings(**settings), inputs)
        return replay.TrainingReplay(config, inputs, state, job)

    with job.temp:
        yield start


@pytest.fixture
def scatter(tmp_path):
    """Write a table, shuffled, as a folder of Parquet files of uneven size."""

    def write(frame, name="log"):
        (folder := tmp_path / name).mkdir()
        frame = frame.sample(fraction=1, shuffle=True, seed=0)
        for number, rows in enumerate(np.split(np.arange(len(frame)), [0, 7, len(frame) // 2])):
            frame[rows].write_parquet(folder / f"part-{number}.parquet")
        return folder

    return write


@pytest.fixture(scope="session")
def ratings(feed):
    noise = np.random.default_rng(0).integers(3, size=len(feed.events))
    return feed.events.select("user", "item", "time", rating=1 + 2 * pl.col("label") + noise)


@pytest.fixture(scope="session")
def planted():
    """A feed that is large enough for two trainings to be compared by their AUROC."""
    events, items, _, _ = dz.simulate(30_000, seed=2)
    past, future = events[:24_000], events[24_000:]

    def auroc(model):
        scores, like = model.predict(future, events=future)["prediction"].to_numpy(), future["label"].to_numpy() == 1
        return mannwhitneyu(scores[like], scores[~like]).statistic / like.sum() / (~like).sum()

    return SimpleNamespace(past=past, items=items, auroc=auroc, usual=auroc(dz.fit(past, items=items, device="cpu")))

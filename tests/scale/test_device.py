"""The GPU's route through training. It is always run on the CPU, and also on a GPU where there is one."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from dayzero.models.engagement.network.learning import DeviceLearner

import dayzero as dz
from dayzero.base.arrays import each_array, flat
from dayzero.data.dataset import read_dataset
from dayzero.data.options import DataOptions
from dayzero.models.engagement import examples, fitting, replay, shelf
from dayzero.models.engagement.fitting import network_config
from dayzero.models.engagement.network.batches import Dealer
from dayzero.models.engagement.network.network import HEADS
from dayzero.models.engagement.network.paper import item_network
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.runtime import devices
from dayzero.runtime.job import Job
from dayzero.training.prepared import PreparedData


@pytest.fixture(params=["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def device(request, monkeypatch):
    monkeypatch.setattr(devices, "_HOSTS", ())
    return request.param


@pytest.fixture
def prepared(feed):
    """Makes a folder of episodes, for a log with user features and a context."""
    job = Job()

    def prepare(model, **options):
        users = feed.events.select("user").unique().with_columns(plan="user")
        log = feed.events.with_columns(hour=feed.events["time"].dt.hour())
        data = read_dataset(log, feed.items, users, DataOptions(context="hour", **options))
        inputs = PreparedData(data).inputs()
        design = network_config(model, EngagementSettings(**{"epochs": 0.3}), inputs)
        lessons = examples.choose_examples(design, inputs)
        return replay.shelved(design, inputs, fitting.empty_state(design, inputs), lessons, job)

    return prepare


def test_both_dealers_give_the_same_batch(prepared, device):
    _, episodes = shelf.open_shelf(prepared("auto"))
    block, rows = episodes.older[0].load(), np.random.default_rng(0).permutation(3000)[:500]

    def dealt(dealer, dropout):
        batch = dealer.batch(dealer.hold(block), dealer.hold(rows), dropout, 1)
        items, tokens, inputs, *rest = each_array(lambda array: torch.as_tensor(array).numpy(force=True), batch)
        mass = ((tokens.index != 0) * tokens.weight).sum(axis=1)[inputs.item]
        return mass, *flat(inputs._replace(item=items[inputs.item], history=items[inputs.history])), *rest

    host, other = Dealer(episodes), devices.DeviceDealer(episodes, torch.device(device))
    for found, expected in zip(dealt(other, 0), dealt(host, 0), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    whole, thinned = dealt(host, 0)[0], dealt(other, 0.5)[0]
    assert not np.allclose(thinned, whole)
    assert thinned.mean() == pytest.approx(whole.mean(), rel=0.1)


@pytest.mark.parametrize("model", HEADS)
def test_no_network_mixes_devices(prepared, model):
    """PyTorch's meta device computes nothing, but it refuses a tensor of the host as a GPU would."""
    design, episodes = shelf.open_shelf(prepared(model, likes_only=model == "auto"))
    batch = Dealer(episodes).batch(episodes.older[0].load(), np.arange(50), 0, 0)
    batch = each_array(lambda array: torch.as_tensor(array, device="meta"), batch)
    net = DeviceLearner(np.random.default_rng(0), torch.device("meta"))
    logits = HEADS[model](net, design, item_network(net, design, batch.tokens, batch.items), batch.inputs)
    assert logits.is_meta
    assert len(logits) == 50


def test_mixed_precision_learns_as_well_and_serves_anywhere(planted, device, tmp_path):
    model = dz.fit(planted.past, items=planted.items, device=device, output=tmp_path / "model.dz")
    assert planted.auroc(model) == pytest.approx(planted.usual, abs=0.004)
    assert dz.load(tmp_path / "model.dz").recommend("u1").equals(model.recommend("u1"))


def test_items_with_no_features_train_on_a_device(feed, device):
    assert dz.fit(feed.events, model="nlba", device=device, epochs=0.2).recommend("u1")["score"].is_finite().all()


def test_a_device_that_cannot_be_used_is_refused_before_reading(ratings, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name, message in (("cuda", "Use --device cpu or auto"), ("gpu", "Choose from: auto, cpu, cuda")):
        with pytest.raises(dz.InputError, match=message):
            dz.fit("no such file", device=name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(dz.InputError, match="for the engagement networks"):
        dz.fit(ratings, device="cuda")


def test_training_needs_only_pytorch_numpy_and_numba(prepared):
    script = """
import pathlib, sys
absent = "duckdb fastapi filelock polars pyarrow pydantic rich safetensors scipy threadpoolctl typer xxhash"
sys.modules.update(dict.fromkeys(absent.split()))
from dayzero.feed.network.training import train
from dayzero.feed.shelf import open_shelf
from dayzero.job import Job
print(train(*open_shelf(pathlib.Path(sys.argv[1])), Job())[1][-1])
"""
    assert 0.3 < float(subprocess.check_output([sys.executable, "-c", script, prepared("nlba")])) < 0.7

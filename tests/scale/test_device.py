"""The GPU's route through training. It is always run on the CPU, and also on a GPU where there is one."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import dayzero as dz
from dayzero.base.arrays import each_array, flat
from dayzero.models.engagement.network.network import HEADS
from dayzero.models.engagement.network.paper import item_network
from dayzero.models.engagement.training.collator import HostCollator
from dayzero.models.engagement.training.device_collator import DeviceCollator
from dayzero.models.neural.torch_layers import DeviceLayers
from dayzero.runtime import devices


@pytest.fixture(params=["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def device(request, monkeypatch):
    monkeypatch.setattr(devices, "_HOSTS", ())
    return request.param


@pytest.fixture
def stored(feed, training_replay):
    """Makes a folder of blocks, for a log with user features and a context."""
    users = feed.events.select("user").unique().with_columns(plan="user")
    log = feed.events.with_columns(hour=feed.events["time"].dt.hour())

    def store(model, likes_only=False):
        options = {"context": "hour", "likes_only": likes_only}
        return training_replay(model, log, feed.items, users, options, epochs=0.3).on_disk()

    return store


def test_both_collators_give_the_same_batch(stored, device):
    store = stored("auto")
    data = store.training_set()
    block = data.older[0].load()
    rows = np.random.default_rng(0).permutation(3000)[:500]

    def collated(collator, seed):
        """The weight of each row's tokens, then everything else with items by their own rows."""
        batch = collator.batch(collator.hold(block), collator.hold(rows), seed)
        batch = each_array(lambda array: torch.as_tensor(array).numpy(force=True), batch)
        inputs = batch.inputs
        mass = ((batch.tokens.index != 0) * batch.tokens.weight).sum(axis=1)[inputs.item]
        inputs = inputs._replace(item=batch.items[inputs.item], history=batch.items[inputs.history])
        return mass, *flat(inputs), batch.label, batch.offset

    host = HostCollator(store.config(), data)
    other = DeviceCollator(store.config(), data, torch.device(device))
    for found, expected in zip(collated(other, None), collated(host, None), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    whole = collated(host, None)[0]
    for collator in (host, other):
        thinned = collated(collator, 1)[0]
        assert not np.allclose(thinned, whole)
        assert thinned.mean() == pytest.approx(whole.mean(), rel=0.1)


@pytest.mark.parametrize("model", HEADS)
def test_no_network_mixes_devices(stored, model):
    """PyTorch's meta device computes nothing, but it refuses a tensor of the host as a GPU would."""
    store = stored(model, likes_only=model == "lwa")
    config = store.config()
    data = store.training_set()
    batch = HostCollator(config, data).batch(data.older[0].load(), np.arange(50), None)
    batch = each_array(lambda array: torch.as_tensor(array, device="meta"), batch)
    net = DeviceLayers(0, torch.device("meta"))
    logits = HEADS[model](net, config, item_network(net, config, batch.tokens, batch.items), batch.inputs)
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
    monkeypatch.setattr(devices, "_GPU", devices.CPU)
    with pytest.raises(dz.InputError, match="for the engagement networks"):
        dz.fit(ratings, device="cuda")


def test_training_needs_only_pytorch_numpy_and_numba(stored):
    script = """
import functools, pathlib, sys
absent = "duckdb fastapi filelock polars pyarrow pydantic rich safetensors scipy threadpoolctl typer xxhash"
sys.modules.update(dict.fromkeys(absent.split()))
from dayzero.models.engagement.training.problem import problem_in
from dayzero.models.neural.loop import train
from dayzero.runtime.job import Job
print(train(functools.partial(problem_in, pathlib.Path(sys.argv[1])), Job()).validation_losses[-1])
"""
    loss = float(subprocess.check_output([sys.executable, "-c", script, stored("nlba").folder]))
    assert 0.3 < loss < 0.7

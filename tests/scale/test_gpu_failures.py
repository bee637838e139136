"""A GPU that fails. The device `cpu:0` stands for the card, and the errors are those that PyTorch raises for one."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

import dayzero as dz
from dayzero.data.text_encoder import TextEncoder
from dayzero.models.neural import trainer
from dayzero.runtime import checkpoints, devices

CARD = torch.device("cpu", 0)
NO_MEMORY = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of")
NO_KERNEL = torch.AcceleratorError(
    "CUDA error: no kernel image is available for execution on the device\nFor debugging"
)
NO_HANDLE = RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")


@pytest.fixture(autouse=True)
def card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_GPU", CARD)
    for module in (devices, trainer):
        monkeypatch.setattr(module, "is_accelerated", lambda device: device == CARD)


@pytest.fixture
def fail(monkeypatch):
    """Make a method of the trainer fail on the card. Gives the steps that had been taken at each call on the CPU."""

    def apply(method, error, after=0):
        original = getattr(trainer.Trainer, method)
        calls = itertools.count()
        on_cpu = []

        def failing(self, *arguments, **options):
            if self._worker.device != CARD:
                on_cpu.append(self.steps)
            elif next(calls) >= after:
                raise error
            return original(self, *arguments, **options)

        monkeypatch.setattr(trainer.Trainer, method, failing)
        return on_cpu

    return apply


def fit(feed, kind="impressions", **options):
    events = feed.events[:1500]
    return dz.fit(events.drop("label") if kind == "actions" else events, items=feed.items, epochs=0.1, **options)


@pytest.mark.parametrize(
    ("kind", "method", "error"),
    [
        ("impressions", "_loss", NO_KERNEL),
        ("impressions", "validate", NO_HANDLE),
        ("impressions", "weights", NO_MEMORY),
        ("actions", "validate", NO_MEMORY),
    ],
)
def test_auto_falls_back_to_the_model_that_a_cpu_fits(feed, fail, caplog, kind, method, error):
    fail(method, error)
    assert fit(feed, kind).version == fit(feed, kind, device="cpu").version
    (message,) = (message for message in caplog.messages if "GPU" in message)
    assert str(error)[:40] in message
    assert message.endswith("Training goes on with the CPU.")


def test_the_cpu_goes_on_from_the_gpus_checkpoint(feed, fail, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)
    on_cpu = fail("step", NO_MEMORY, after=3)
    assert fit(feed, checkpoint=tmp_path).recommend("u1")["score"].is_finite().all()
    assert on_cpu[0] == 3


def test_cuda_insists_and_keeps_its_checkpoint(feed, fail, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)
    on_cpu = fail("step", NO_MEMORY, after=3)
    with pytest.raises(dz.InputError, match=r"allocate 2\.00 GiB\. Use --device cpu or auto"):
        fit(feed, device="cuda", checkpoint=tmp_path)
    assert not on_cpu
    fit(feed, device="cpu", checkpoint=tmp_path)
    assert on_cpu[0] == 3


def test_cuda_refuses_a_card_without_kernels_before_reading(monkeypatch):
    def ones(*shape, device):
        raise NO_KERNEL

    monkeypatch.setattr(torch, "ones", ones)
    with pytest.raises(dz.InputError, match="no kernel image"):
        dz.fit("no such file", device="cuda")


def test_other_errors_are_not_blamed_on_the_gpu(feed, fail):
    fail("step", RuntimeError("shapes cannot be multiplied"))
    with pytest.raises(RuntimeError, match="shapes"):
        fit(feed)


@pytest.mark.parametrize("fails_in", ["loading", "encoding"])
def test_the_text_encoder_leaves_the_gpu_for_good(fails_in, monkeypatch, caplog):
    loaded = []

    def load(name, revision, device):
        def reach(stage):
            if device == str(CARD) and stage == fails_in:
                raise NO_MEMORY

        loaded.append(device)
        reach("loading")
        return SimpleNamespace(encode=lambda texts, **options: reach("encoding") or np.ones((len(texts), 2)))

    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=load))
    for _ in range(2):
        assert TextEncoder(fails_in, "commit").encode(pl.Series(["text"])).to_list() == [[1, 1]]
    assert loaded == [str(CARD), "cpu"]
    assert caplog.text.count("The text encoder goes on with the CPU") == 1
    with pytest.raises(dz.InputError, match="out of memory"):
        TextEncoder(fails_in, "commit", "cuda").encode(pl.Series(["text"]))


def test_evaluate_refuses_cuda_for_the_models_that_fit_does_but_not_for_baselines(feed, ratings):
    for events, models in ((ratings, ["auto"]), (feed.events, ["base", "trees"])):
        with pytest.raises(dz.InputError, match="for the engagement networks"):
            dz.evaluate(events, models=models, device="cuda")
    report = dz.evaluate(feed.events[:1500], models=["base", "popular"], device="cuda", epochs=0.1)
    assert list(report.metrics) == ["base", "popular", "user-rate"]

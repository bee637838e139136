"""The pretrained-text path, with a tiny encoder that is built here and saved to a folder."""

import shutil
import sys

import huggingface_hub
import numpy as np
import polars as pl
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer, models, pre_tokenizers

import dayzero as dz
from dayzero.data.entities import read_entities
from dayzero.data.features import Features
from dayzero.data.options import DataOptions
from dayzero.data.text_encoder import load_model

ITEMS = 400


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """It knows that even-numbered words mean one thing and odd-numbered ones another."""
    tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(ITEMS + 2)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    meanings = np.random.default_rng(0).normal(0, 0.2, (ITEMS + 2, 8)) + np.arange(ITEMS + 2)[:, None] % 2 - 0.5
    folder = str(tmp_path_factory.mktemp("encoder"))
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, meanings.astype(np.float32))]).save(folder)
    return folder


def test_words_never_seen_in_training_carry_their_meaning(encoder, tmp_path, monkeypatch):
    random, item, encoded = np.random.default_rng(0), np.arange(6000) * ITEMS // 6000, []
    user = random.integers(40, size=6000)
    events = pl.DataFrame({"user": user, "item": item, "time": item, "label": user % 2 == item % 2})
    encode = SentenceTransformer.encode
    monkeypatch.setattr(
        SentenceTransformer, "encode", lambda self, texts, **more: encoded.extend(texts) or encode(self, texts, **more)
    )
    items = {"item": range(ITEMS), "title": [f"w{n}" for n in range(ITEMS)]}
    dz.fit(events, items=items, kinds={"title": "text"}, text_encoder=encoder, epochs=2).save(tmp_path / "m.dz")
    rec = dz.load(tmp_path / "m.dz")
    rec.add_items({"item": ["even", "odd", "blank"], "title": [f"w{ITEMS}", f"w{ITEMS + 1}", None]})
    for user, order in ((0, ["even", "blank", "odd"]), (1, ["odd", "blank", "even"])):
        assert rec.rank(user, ["even", "odd", "blank"])["item"].to_list() == order
    assert len(encoded) == len(set(encoded)) == ITEMS + 2

    load_model.cache_clear()
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(dz.DayzeroError, match="sentence_transformers"):  # at the start, not at the first item
        dz.load(tmp_path / "m.dz", store=tmp_path / "log.db")


def test_a_missing_extra_is_named(feed, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(dz.DayzeroError, match=r"pip install '\.\[text\]'"):
        dz.fit(feed.past, items=feed.items, text_encoder="some-folder")


def titles():
    return read_entities({"item": ["a", "b"], "title": ["w1 w3", "w2 w4"]}, "item", DataOptions()).features


def test_a_folder_with_other_weights_is_refused(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    saved = Features.fit(titles(), str(folder))[0].pack()
    other = SentenceTransformer(encoder)
    other[0].embedding.weight.data *= -1
    other.save(str(folder))
    load_model.cache_clear()
    with pytest.raises(dz.InputError, match="other weights than this model was fitted with"):
        Features.unpack(*saved).encode(titles())


def test_a_hub_model_stays_at_its_commit_and_on_its_device(encoder, monkeypatch):
    asked = []

    def load(name, **options):
        asked.append((name, options))
        return SentenceTransformer(encoder, device="cpu")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file, **more: f"snapshots/abc123/{file}")
    monkeypatch.setattr("sentence_transformers.SentenceTransformer", load)
    with monkeypatch.context() as with_a_gpu:
        with_a_gpu.setattr(torch.cuda, "is_available", lambda: True)
        saved = Features.fit(titles(), "some/model", device="cpu")[0].pack()
    assert asked == [("some/model", {"revision": "abc123", "device": "cpu"})]

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file, **more: f"snapshots/newer/{file}")
    Features.unpack(*saved).encode(titles())
    assert asked[1][1]["revision"] == "abc123"

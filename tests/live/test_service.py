"""Swapping models, and which store a model is served with."""

import gc
import shutil
import threading
import weakref

import pytest

import dayzero as dz
from dayzero.server.default_store import default_store
from tests.live.clients import LIKE, RANK, client_of, history, metric
from tests.live.servers import wait_for

QUICK = {"model": "lwa", "epochs": 0.1}


def test_a_swap_drops_nothing_and_a_bad_file_changes_nothing(model, store, feed):
    with client_of(model, store) as client:
        outcomes = []
        stop = threading.Event()

        def write():
            while not stop.is_set() and len(outcomes) < 5000:
                user = f"w{len(outcomes)}"
                status = client.post("/v1/events", json={"events": [LIKE | {"user": user}]}).status_code
                outcomes.append((status, len(history(client, user))))

        def version():
            return client.post("/v1/rank", json=RANK).json()["model"]

        writer = threading.Thread(target=write)
        writer.start()
        try:
            old = version()
            model.write_bytes(b"not a model")
            wait_for(lambda: metric(client, 'model_swaps_total{outcome="refused"}'))
            assert version() == old
            new = dz.fit(feed.past, store=store, **QUICK)
            new.save(model)
            wait_for(lambda: version() == new.version)
        finally:
            stop.set()
            writer.join()
        assert set(outcomes) == {(200, 1)}
        assert {len(history(client, f"w{n}")) for n in range(len(outcomes))} == {1}


def test_a_model_fitted_from_a_store_gets_that_store_or_a_refusal(model, feed, tmp_path):
    store = tmp_path / "shop.db"
    shop = tmp_path / "shop.dz"
    dz.import_log(feed.past, store=store)
    dz.fit(store=store, output=shop, **QUICK)
    assert default_store(shop) == store

    backup = shutil.copy(store, tmp_path / "backup.db")
    with pytest.raises(dz.InputError, match=r"could belong with .*backup\.db or .*shop\.db"):
        default_store(shop)
    backup.unlink()
    store.unlink()
    with pytest.raises(dz.InputError, match="fitted from a store that is not in its folder"):
        client_of(shop)
    assert not list(tmp_path.glob("*.db"))

    with client_of(model) as client:  # nor does it get another by a swap, or by a restart after one
        shop.replace(model)
        wait_for(lambda: metric(client, 'model_swaps_total{outcome="refused"}'))
    with pytest.raises(dz.InputError, match=r"fitted from a store other than .*feed\.dz\.db"):
        client_of(model)


def test_a_new_file_name_does_not_bring_a_forgotten_user_back(model, fitted, tmp_path):
    (tmp_path / "someone-elses.db").write_text("not a store")
    with client_of(model) as client:
        assert history(client, "u1")
        client.delete("/v1/users/u1").raise_for_status()
    with client_of(shutil.copy(model, tmp_path / "renamed.dz")) as client:
        assert history(client, "u1") == []

    other = fitted()
    other.add_items({"item": "only here"})
    other.save(tmp_path / "other.dz")
    with pytest.raises(dz.InputError, match=r"holds a user whom .*feed\.dz\.db was told to forget"):
        client_of(tmp_path / "other.dz")
    other.forget("u1")
    other.save(tmp_path / "other.dz")
    assert default_store(tmp_path / "other.dz") == tmp_path / "other.dz.db"


def test_a_swap_frees_the_old_model_without_the_collector(model):
    """The server freezes all that it has at the start, so a model that is part of a cycle would stay for good."""
    with client_of(model) as client:
        old = weakref.ref(client.service.current._shared.bundle)
        gc.disable()
        try:
            dz.load(model).save(model)
            wait_for(lambda: client.service.swaps["done"])
            wait_for(lambda: old() is None, seconds=10)
        finally:
            gc.enable()

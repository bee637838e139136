import base64
import json
import resource
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import dayzero as dz
from dayzero.server.app import create_app
from dayzero.server.service import Service
from tests.live.kills import survive
from tests.live.servers import Server, wait_for

KEY = "a-key-of-sixteen-or-more"
LIKE = {"user": "ana", "item": "a1", "label": 1}
RANK = {"user": "ana", "items": ["a1", "a2"]}


def client_of(model, store=None, key=None):
    return TestClient(create_app(Service(Path(model), store or f"{model}.db", {}), key), base_url="http://127.0.0.1")


@pytest.fixture(scope="module")
def client(saved, tmp_path_factory):
    with client_of(saved, tmp_path_factory.mktemp("store") / "log.db") as opened:
        yield opened


def metric(client, name):
    (line,) = [line for line in client.get("/metrics").text.splitlines() if line.startswith(f"dayzero_{name} ")]
    return float(line.split()[-1])


def test_the_routes(client):
    item = {"item": "new/1", "title": "Inside the new lunar base", "author": "newcomer"}
    assert client.post("/v1/items", json={"items": [item]}).json() == {"count": 1}
    assert client.post("/v1/users", json={"users": [{"user": 7}]}).json() == {"count": 1}
    only = {"user": 7, "filter": {"where": {"author": ["Newcomer"]}, "max_age": "1h"}, "titles": True}
    (found,) = client.post("/v1/recommend", json=only).json()["results"]
    assert (found["item"], found["title"]) == ("new/1", item["title"])
    ranked = client.post("/v1/rank", json={"user": "7", "items": ["new/1", "nope", 5]}).json()
    assert ranked["unknown_items"] == ["nope", "5"]
    assert ranked["model"] == client.get("/v1/model").json()["version"]
    assert client.post("/v1/impressions", json={"impressions": [{"user": 7, "item": "a1"}]}).json()["stored"] == 1
    events = {"events": [{"user": 7.0, "item": "a1", "label": True, "id": "e"}] * 2}
    assert client.post("/v1/events", json=events).json() == {"stored": 1, "repeated": 1}
    assert [past["item"] for past in client.get("/v1/users/7").json()["history"]] == ["a1"]
    reasons = client.post("/v1/explain", json={"user": 7, "item": "new/1"}).json()["reasons"]
    assert ("liked", "a1") in [(reason["reason"], reason["item"]) for reason in reasons]
    assert client.delete("/v1/items/new/1").status_code == client.delete("/v1/users/7").status_code == 204
    assert client.post("/v1/recommend", json=only).json()["results"] == []
    assert client.get("/v1/users/7").json()["history"] == []
    assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/docs", "/")] == [200] * 4


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("events", {"events": [LIKE | {"time": "2099-01-01"}]}, "time"),
        ("events", {"events": [LIKE | {"time": "soon"}]}, "is not a date"),
        ("events", {"events": [LIKE, {"user": "ana", "item": "a2"}]}, "row 2: label"),
        ("events", {"events": [LIKE | {"lable": 1}]}, "lable"),
        ("events", {"events": [LIKE | {"context": {"tab": 1}}]}, "not a context"),
        ("events", {"events": [LIKE] * 10_001}, "events"),
        ("items", {"items": [{"item": "b", "title": "x" * 100_001}]}, "title"),
        ("items", {"items": [{"item": "b", "minutes": "long"}]}, "minutes"),
        ("rank", RANK | {"items": ["a"] * 10_001}, "items"),
        ("rank", RANK | {"at": float("nan")}, "at"),
        ("recommend", {"user": "ana", "filter": {"where": {"colour": "red"}}}, "colour"),
    ],
)
def test_a_bad_request_names_its_field_and_stores_nothing(path, body, words, client):
    before = metric(client, "log_position")
    reply = client.post(f"/v1/{path}", content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert reply.status_code == 422
    assert words in reply.text
    assert metric(client, "log_position") == before


def test_a_huge_body_is_refused(client):
    chunks, headers = [b" " * 2**20] * 17, {"Content-Type": "application/json"}
    for content in (b"".join(chunks), iter(chunks)):
        assert client.post("/v1/events", content=content, headers=headers).status_code == 413


def test_other_sites_cannot_use_the_browser(client):
    def status(**headers):
        return client.post(
            "/v1/rank", content=json.dumps(RANK), headers={"Content-Type": "application/json"} | headers
        ).status_code

    assert status(Origin="http://127.0.0.1") == status(Host="localhost:8000") == status(Host="[::1]:80") == 200
    assert status(Origin="http://other.example") == status(Origin="null") == status(Host="other.example") == 403
    assert status(**{"Content-Type": "text/plain"}) == 415


def test_the_key_guards_all_but_the_health_checks(model):
    with client_of(model, key=KEY) as client:
        paths = ("/healthz", "/readyz", "/", "/metrics", "/docs", "/openapi.json", "/v1/model")
        assert [client.get(path).status_code for path in paths] == [200, 200] + [401] * 5
        basic = base64.b64encode(f"anyone:{KEY}".encode()).decode()
        for value, status in ((f"Bearer {KEY}", 200), (f"Basic {basic}", 200), ("Bearer wrong", 401), ("Basic !", 401)):
            assert client.post("/v1/rank", json=RANK, headers={"Authorization": value}).status_code == status


def test_it_refuses_an_open_address_without_a_key_and_hides_passwords(run, model, monkeypatch):
    monkeypatch.delenv("DAYZERO_API_KEY", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    result = run("serve", model, "--host", "0.0.0.0")
    assert (result.code, "needs an API key" in result.err) == (2, True)
    for url in (
        "postgresql://me:hunter2@127.0.0.1:1/x",
        "postgresql://me:hun@ter2@127.0.0.1:1/x",
        "mysql://me:hunter2@127.0.0.1",
    ):
        result = run("fit", "--store", url, "-o", "m.dz")
        assert result.code == 2
        assert "ter2" not in result.err


def test_replaying_over_http_gives_evaluates_predictions(model, store, feed):
    expected, served = dz.load(model).predict(feed.future, events=feed.future)["prediction"][:150], []
    with client_of(model, store) as client:
        for user, item, time, label in feed.future[:150].cast({"time": pl.String}).rows():
            served.append(
                client.post("/v1/rank", json={"user": user, "items": [item], "at": time}).json()["results"][0]["score"]
            )
            client.post("/v1/events", json={"events": [{"user": user, "item": item, "time": time, "label": label}]})
        labels = feed.future["label"][:150].to_numpy()
        assert metric(client, "live_log_loss") == pytest.approx(
            -np.log(np.where(labels, expected, 1 - expected)).mean(), abs=2e-3
        )
        assert metric(client, "live_calibration") == pytest.approx(expected.mean() / labels.mean(), abs=5e-3)
    np.testing.assert_allclose(served, expected, atol=1e-5)


def test_a_swap_drops_nothing_and_a_bad_file_changes_nothing(model, store, feed):
    with client_of(model, store) as client:
        sent, stop = [], threading.Event()

        def write():
            while not stop.is_set() and len(sent) < 5000:
                user = f"w{len(sent)}"
                status = client.post("/v1/events", json={"events": [LIKE | {"user": user}]}).status_code
                sent.append((status, len(client.get(f"/v1/users/{user}").json()["history"])))

        def version():
            return client.post("/v1/rank", json=RANK).json()["model"]

        (writer := threading.Thread(target=write)).start()
        try:
            old = version()
            Path(model).write_bytes(b"not a model")
            wait_for(lambda: metric(client, 'model_swaps_total{outcome="refused"}'))
            assert version() == old
            new = dz.fit(feed.past, store=store, model="lwa", epochs=0.1)
            new.save(model)
            wait_for(lambda: version() == new.version)
        finally:
            stop.set()
            writer.join()
        assert set(sent) == {(200, 1)}
        assert {len(client.get(f"/v1/users/w{n}").json()["history"]) for n in range(len(sent))} == {1}


def test_kill_9_loses_and_doubles_nothing(model, store):
    assert survive(model, store, kills=2) > 0


def test_replicas_ride_out_a_database_restart(model, postgres):
    store = postgres.new_database()
    with Server(model, env={"DAYZERO_STORE": store}) as first, Server(model, "--store", store) as second:
        one, two = (httpx.Client(base_url=server.url, timeout=20) for server in (first, second))
        assert one.post("/v1/events", json={"events": [LIKE]}).status_code == 200
        postgres.stop()
        try:
            assert one.post("/v1/events", json={"events": [LIKE]}).status_code == 503
            assert two.post("/v1/rank", json=RANK).status_code == 200
            wait_for(lambda: two.get("/readyz").json()["store"] == "down")
        finally:
            postgres.start()
        wait_for(lambda: two.post("/v1/events", json={"events": [LIKE | {"item": "a2", "id": 1}]}).is_success)
        wait_for(lambda: len(one.get("/v1/users/ana").json()["history"]) == 2, seconds=2)
        query = RANK | {"at": "2040-01-01"}
        assert one.post("/v1/rank", json=query).json() == two.post("/v1/rank", json=query).json()
    assert "unavailable" in first.log()
    assert postgres.PASSWORD not in first.log() + second.log()


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's file size")
def test_a_full_disk_gives_503_until_there_is_room_and_shutdown_is_graceful(model):
    events = {"events": [LIKE | {"id": n} for n in range(3000)]}
    with Server(model) as server:
        client, unlimited = httpx.Client(base_url=server.url, timeout=20), resource.RLIM_INFINITY
        client.get("/readyz")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100_000, unlimited))
        assert client.post("/v1/events", json=events).status_code == 503
        assert client.post("/v1/rank", json=RANK).status_code == 200
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert client.post("/v1/events", json=events).json() == {"stored": 3000, "repeated": 0}
    with dz.load(model, store=f"{model}.db") as again:
        assert again.follower.saved_at == 3000


def test_generated_requests_find_no_server_error(model, tmp_path):
    with Server(model) as server:
        options = "--checks not_a_server_error --max-examples 20 --seed 1 --phases examples,coverage,fuzzing".split()  # noqa: SIM905
        program = Path(sys.executable).with_name("schemathesis")
        done = subprocess.run(
            [program, "run", f"{server.url}/openapi.json", *options], cwd=tmp_path, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout[-3000:] + server.log()[-3000:]
    assert "Traceback" not in server.log()

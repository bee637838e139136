"""The server under kills, outages, waiting writers and bodies that are costly to read."""

import contextlib
import json
import resource
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from dayzero.server import dispatch, routes
from tests.live.clients import JSON, LIKE, RANK, client_of, history, metric
from tests.live.kills import survive
from tests.live.servers import Server, wait_for

MB = 2**20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it sets limits on another process")


def connect(server):
    return httpx.Client(base_url=server.url, timeout=60)


def store_state(client):
    return client.get("/readyz").json()["store"], metric(client, "store_up")


def test_kill_9_loses_and_doubles_nothing(model, store):
    assert survive(model, store, kills=2) > 0


def test_replicas_ride_out_a_database_restart(model, postgres):
    store = postgres.new_database()
    with Server(model, env={"DAYZERO_STORE": store}) as first, Server(model, "--store", store) as second:
        one = connect(first)
        two = connect(second)
        assert one.post("/v1/events", json={"events": [LIKE]}).status_code == 200
        postgres.stop()
        try:
            assert one.post("/v1/events", json={"events": [LIKE]}).status_code == 503
            assert two.post("/v1/rank", json=RANK).status_code == 200
            wait_for(lambda: store_state(two) == ("down", 0))
        finally:
            postgres.start()
        wait_for(lambda: two.post("/v1/events", json={"events": [LIKE | {"item": "a2", "id": 1}]}).is_success)
        wait_for(lambda: len(history(one, "ana")) == 2)
        query = RANK | {"at": "2040-01-01"}
        assert one.post("/v1/rank", json=query).json() == two.post("/v1/rank", json=query).json()
    assert "unavailable" in first.log()
    assert postgres.PASSWORD not in first.log() + second.log()


@on_linux
def test_a_full_disk_gives_503_until_there_is_room_and_shutdown_is_graceful(model):
    events = {"events": [LIKE | {"id": n} for n in range(3000)]}
    unlimited = resource.RLIM_INFINITY
    with Server(model) as server:
        client = connect(server)
        assert store_state(client) == ("up", 1)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1000, unlimited))
        assert client.post("/v1/events", json=events).status_code == 503
        assert client.post("/v1/rank", json=RANK).status_code == 200
        assert store_state(client) == ("down", 0)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        wait_for(lambda: store_state(client) == ("up", 1))
        assert client.post("/v1/events", json=events).json() == {"stored": 3000, "repeated": 0}
    with client_of(model) as again:
        assert metric(again, "snapshot_position") == 3000


@contextlib.contextmanager
def writes_blocked(store):
    with contextlib.closing(sqlite3.connect(store, timeout=60, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def test_fifty_waiting_writers_hold_up_no_read(model, monkeypatch):
    arrived = threading.Semaphore(0)
    admission = dispatch.WriteRoute.admission

    def counted(route, request):
        arrived.release()
        return admission(route, request)

    monkeypatch.setattr(dispatch.WriteRoute, "admission", counted)
    with client_of(model) as client, ThreadPoolExecutor(50) as pool:

        def write(number):
            while client.post("/v1/events", json={"events": [LIKE | {"id": number}]}).status_code == 503:
                pass

        with writes_blocked(f"{model}.db"):
            writes = [pool.submit(write, number) for number in range(50)]
            assert all(arrived.acquire(timeout=60) for _ in writes)
            assert len(client.post("/v1/recommend", json={"user": "ana"}).json()["results"]) == 10
            assert metric(client, "log_position") == 0
            assert not arrived.acquire(blocking=False), "the reads came back only once writes had timed out"
            wait_for(lambda: store_state(client) == ("down", 0))
        for each in writes:
            each.result()
        assert metric(client, "log_position") == 50
        wait_for(lambda: store_state(client) == ("up", 1))


def test_a_write_that_gets_no_turn_is_told_to_come_back(model, monkeypatch):
    monkeypatch.setattr("dayzero.server.app.WRITERS", 0)
    monkeypatch.setattr(dispatch, "QUEUE_SECONDS", 0.01)
    with client_of(model) as client:
        reply = client.post("/v1/events", json={"events": [LIKE]})
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")


def test_a_rank_that_waits_for_the_model_holds_up_nothing_else(model, monkeypatch):
    began = threading.Event()
    ranked = routes._ranked
    monkeypatch.setattr(routes, "_ranked", lambda *arguments: began.set() or ranked(*arguments))
    with client_of(model) as client, ThreadPoolExecutor() as pool:
        with client.service.current._shared.changing():
            waiting = pool.submit(client.post, "/v1/rank", json=RANK)
            assert began.wait(60)
            for path in ("/healthz", "/readyz", "/metrics"):
                assert pool.submit(client.get, path).result(60).status_code == 200
            assert not waiting.done()
        assert len(waiting.result().json()["results"]) == 2


@on_linux
def test_the_cost_of_a_body_follows_its_size(model):
    refused = [
        ("items", json.dumps({"items": [{"item": n, f"attribute-{n}": "x" * 60} for n in range(10_000)]})),
        ("items", json.dumps({"items": [{"item": n, "tags": [None] * 8000} for n in range(70)]})),
        ("items", json.dumps({"items": [{"item": n, "tags": [{}] * 8000} for n in range(100)]})),
        ("items", '{"items": [' + "[]," * 5_000_000 + "[]]}"),
        ("items", '{"items": [' + '{"a":' * 100_000 + "1" + "}" * 100_000 + "]}"),
        ("events", json.dumps({"events": [dict.fromkeys(range(190))] * 1500})),
        ("rank", json.dumps(RANK | dict.fromkeys(range(300_000)))),
        ("rank", "[" * 100_000),
    ]
    sparse = [{"item": f"sparse-{n}", f"attribute-{n % 199}": "x"} for n in range(5000)]
    with Server(model) as server:
        client = connect(server)
        client.post("/v1/items", json={"items": sparse[:2]}).raise_for_status()
        cap = server.memory("VmData") + 1000 * MB
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        peak = server.memory("VmHWM")

        for route, content in refused:
            reply = client.post(f"/v1/{route}", content=content, headers=JSON)
            assert reply.status_code == 422
            assert len(reply.content) < 2000
        assert client.post("/v1/items", json={"items": sparse}).json() == {"count": 5000}
        assert server.memory("VmHWM") - peak < 200 * MB
        assert sum(path.stat().st_size for path in Path(model).parent.glob("*.db*")) < 20 * len(json.dumps(sparse))

"""What the routes take, give and refuse."""

import base64
import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from tests.live.clients import JSON, LIKE, RANK, client_of, history, metric
from tests.live.servers import Server

KEY = "a-key-of-sixteen-or-more"


@pytest.fixture(scope="module")
def client(saved, tmp_path_factory):
    with client_of(saved, tmp_path_factory.mktemp("store") / "log.db") as opened:
        yield opened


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
    assert history(client, 7) == ["a1"]
    reasons = client.post("/v1/explain", json={"user": 7, "item": "new/1"}).json()["reasons"]
    assert ("this user liked", "a1") in [(reason["reason"], reason["item"]) for reason in reasons]
    assert client.delete("/v1/items/new/1").status_code == client.delete("/v1/users/7").status_code == 204
    assert client.post("/v1/recommend", json=only).json()["results"] == []
    assert history(client, 7) == []
    assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/docs", "/")] == [200] * 4


def test_an_event_on_an_unlisted_item_is_counted_and_does_not_put_it_on_offer(client):
    before = metric(client, "unlisted_events_total")
    client.post("/v1/events", json={"events": [LIKE | {"user": "bo", "item": "undefined"}]}).raise_for_status()
    assert metric(client, "unlisted_events_total") == before + 1
    results = client.post("/v1/recommend", json={"user": "cy", "k": 1000}).json()["results"]
    assert len(results) == metric(client, "live_items") >= 200
    assert "undefined" not in [result["item"] for result in results]


def test_a_filter_on_a_value_that_no_item_has_gets_a_hint(client):
    reply = client.post("/v1/recommend", json={"user": "ana", "filter": {"where": {"author": "desk 1"}}}).json()
    assert reply["results"] == []
    assert reply["hints"][0].startswith('No item has author = "desk 1". Its values include "desk-1"')


def test_actions_have_a_type_and_need_no_label_and_objects_become_columns(feed, tmp_path):
    actions = feed.past.select(
        "user", "item", "time", type=pl.when(label=1).then(pl.lit("buy")).otherwise(pl.lit("view"))
    )
    items = feed.items.select("item", about=pl.struct("author"))
    dz.fit(actions, items=items, epochs=0.1).save(tmp_path / "shop.dz")
    with client_of(tmp_path / "shop.dz") as client:
        item = {"item": "new", "about": {"author": "newcomer", "more": {"unused": [1, 2]}}}
        client.post("/v1/items", json={"items": [item]}).raise_for_status()
        client.post("/v1/users", json={"users": [{"user": "ana", "home": {"city": "Porto"}}]}).raise_for_status()
        query = {"user": "ana", "filter": {"where": {"about.author": "newcomer"}}}
        assert [each["item"] for each in client.post("/v1/recommend", json=query).json()["results"]] == ["new"]

        events = [
            {"user": "ana", "item": "new", "type": "buy"},
            {"user": "ana", "item": "a2", "type": "share"},
            {"user": "ana", "item": "a3"},
            {"user": "ana", "item": "a4", "label": 1},
        ]
        assert client.post("/v1/events", json={"events": events}).json()["stored"] == 4
        assert set(history(client, "ana")) == {"new", "a2", "a3", "a4"}
        assert client.post("/v1/recommend", json=query).json()["results"] == []
        again = client.post("/v1/recommend", json=query | {"repeats": True}).json()["results"]
        assert [each["item"] for each in again] == ["new"]


def nested(depth):
    return {"in": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("path", "body", "start", "words"),
    [
        ("events", {"events": [LIKE | {"time": "2099-01-01"}]}, "body", 'row 1: time "2099-01-01" is in the future'),
        ("events", {"events": [LIKE | {"time": "soon"}]}, "body", 'time "soon" is not a date'),
        ("events", {"events": [LIKE, {"user": "ana", "item": "a2"}]}, "body", "row 2: label"),
        ("events", {"events": [LIKE, {"item": "a2", "label": 1}]}, "body.events.1.user", "required"),
        ("events", {"events": [LIKE | {"user": None}]}, "body.events.0.user", "valid string"),
        ("events", {"events": [LIKE, LIKE | {"user": ""}]}, "body.events.1.user", "at least 1 character"),
        ("impressions", {"impressions": [{"item": "a1"}]}, "body.impressions.0.user", "required"),
        ("events", {"events": [LIKE | {"lable": 1}]}, "body.events.0.lable", "not permitted"),
        ("events", {"events": [LIKE | {"context": {"tab": 1}}]}, "body", '"tab" is not a context'),
        ("events", {"events": [LIKE] * 10_001}, "body.events", "at most 10000"),
        ("items", {"items": [{"item": "b", "title": "x" * 100_001}]}, "body.items", 'row 1: "title" is not Unicode'),
        ("items", {"items": [{"item": "b", "title": "\ud800"}]}, "body.items", 'row 1: "title" is not Unicode'),
        ("items", {"items": [{"item": "b", "a": {"b": [float("inf")]}}]}, "body.items", '"a.b" is not a finite'),
        ("items", {"items": [{"item": "b", "\ud800": 1}]}, "body.items", "is not a column name"),
        ("items", {"items": [{"item": "b", "a": [[1]]}]}, "body.items", '"a" must be text'),
        ("items", {"items": [{"item": "b", "a": 2**63}]}, "body.items", '"a" does not fit'),
        ("items", {"items": [{"item": "b", "a": [0] * 8193}]}, "body.items", '"a" has over 8,192 values'),
        ("users", {"users": [{"user": "b", "a": nested(9)}]}, "body.users", "nested more than 8 deep"),
        ("items", {"items": [{"item": "b", "minutes": "long"}]}, "body", 'minutes "long"'),
        ("rank", RANK | {"items": ["a"] * 10_001}, "body.items", "at most 10000"),
        ("rank", RANK | {"at": float("nan")}, "body.at", "finite number"),
        ("recommend", {"user": "ana", "filter": {"where": {"colour": "red"}}}, "body", '"colour" is not a category'),
    ],
)
def test_a_bad_request_names_its_field_and_stores_nothing(path, body, start, words, client):
    before = metric(client, "log_position")
    reply = client.post(f"/v1/{path}", content=json.dumps(body), headers=JSON)
    assert reply.status_code == 422
    places = [".".join(map(str, each["loc"])) for each in reply.json()["detail"] if words in each["msg"]]
    assert places, reply.text
    assert places[0].startswith(start)
    assert metric(client, "log_position") == before


@pytest.mark.parametrize("content", [b"", b"{", b"\xff", b"[]", b"1" * 5000, rb'{"events": [], "\ud800": 1}'])
def test_a_malformed_body_is_refused(content, client):
    assert client.post("/v1/events", content=content, headers=JSON).status_code == 422


def test_a_huge_body_is_refused(client):
    chunks = [b" " * 2**20] * 17
    for content in (b"".join(chunks), iter(chunks)):
        assert client.post("/v1/events", content=content, headers=JSON).status_code == 413


def test_a_path_or_an_address_in_a_request_is_never_opened(client, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("user,item,label\nfrom-file,from-file,1\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for place in (str(table), table.as_uri(), f"http://127.0.0.1:{listener.getsockname()[1]}/table.csv"):
            for route in ("items", "users", "events", "impressions"):
                for value in (place, [place], {"path": place}):
                    assert client.post(f"/v1/{route}", json={route: value}).status_code == 422
            client.post("/v1/items", json={"items": [{"item": place, "title": place}]}).raise_for_status()
            ranked = client.post("/v1/rank", json={"user": place, "items": [place, "from-file"]}).json()
            assert ranked["unknown_items"] == ["from-file"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert history(client, "from-file") == []


def test_other_sites_cannot_use_the_browser(client):
    def status(**headers):
        return client.post("/v1/rank", content=json.dumps(RANK), headers=JSON | headers).status_code

    assert status(Origin="http://127.0.0.1") == status(Host="localhost:8000") == status(Host="[::1]:80") == 200
    assert status(Origin="http://other.example") == status(Origin="null") == status(Host="other.example") == 403
    assert status(**{"Content-Type": "text/plain"}) == 415


def test_the_key_guards_all_but_the_health_checks(model):
    with client_of(model, key=KEY) as client:
        paths = ("/healthz", "/readyz", "/", "/metrics", "/docs", "/openapi.json", "/v1/model")
        assert [client.get(path).status_code for path in paths] == [200, 200] + [401] * 5
        basic = base64.b64encode(f"anyone:{KEY}".encode()).decode()
        statuses = {f"Bearer {KEY}": 200, f"Basic {basic}": 200, "Bearer wrong": 401, "Basic !": 401}
        for value, status in statuses.items():
            assert client.post("/v1/rank", json=RANK, headers={"Authorization": value}).status_code == status


def test_it_refuses_an_open_address_without_a_key_and_hides_passwords(run, model, monkeypatch):
    monkeypatch.delenv("DAYZERO_API_KEY", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    result = run("serve", model, "--host", "0.0.0.0")
    assert result.code == 2
    assert "needs an API key" in result.err
    for url in (
        "postgresql://me:hunter2@127.0.0.1:1/x",
        "postgresql://me:hun@ter2@127.0.0.1:1/x",
        "mysql://me:hunter2@127.0.0.1",
    ):
        result = run("fit", "--store", url, "-o", "m.dz")
        assert result.code == 2
        assert "ter2" not in result.err


def test_replaying_over_http_gives_evaluates_predictions(model, store, feed):
    events = feed.future[:150]
    expected = dz.load(model).predict(events, events=feed.future)["prediction"]
    served = []
    with client_of(model, store) as client:
        for event in events.cast({"time": pl.String}).to_dicts():
            query = {"user": event["user"], "items": [event["item"]], "at": event["time"]}
            served.append(client.post("/v1/rank", json=query).json()["results"][0]["score"])
            client.post("/v1/events", json={"events": [event]})
        labels = events["label"].to_numpy()
        log_loss = -np.log(np.where(labels, expected, 1 - expected)).mean()
        assert metric(client, "live_log_loss") == pytest.approx(log_loss, abs=2e-3)
        assert metric(client, "live_calibration") == pytest.approx(expected.mean() / labels.mean(), abs=5e-3)
    np.testing.assert_allclose(served, expected, atol=1e-5)


def test_generated_requests_find_no_server_error(model, tmp_path):
    program = Path(sys.executable).with_name("schemathesis")
    options = ["--checks=not_a_server_error", "--max-examples=20", "--seed=1", "--phases=examples,coverage,fuzzing"]
    with Server(model) as server:
        command = [program, "run", f"{server.url}/openapi.json", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + server.log()[-3000:]
    assert "Traceback" not in server.log()

"""Clients of a server in this process, and what its tests send it."""

from pathlib import Path

from fastapi.testclient import TestClient

from dayzero.server.app import create_app
from dayzero.server.service import Service

JSON = {"Content-Type": "application/json"}
LIKE = {"user": "ana", "item": "a1", "label": 1}
RANK = {"user": "ana", "items": ["a1", "a2"]}


def client_of(model, store=None, key=None):
    service = Service(Path(model), store, {})
    client = TestClient(create_app(service, key), base_url="http://127.0.0.1")
    client.service = service
    return client


def metric(client, name):
    lines = client.get("/metrics").text.splitlines()
    (line,) = [line for line in lines if line.startswith(f"dayzero_{name} ")]
    return float(line.split()[-1])


def history(client, user):
    return [past["item"] for past in client.get(f"/v1/users/{user}").json()["history"]]

import pytest

import dayzero as dz
from dayzero.api import browsing
from dayzero.errors import StoreError
from tests.live.clients import client_of


@pytest.fixture
def client(model):
    with client_of(model) as opened:
        yield opened


def every_page(client, what, **parameters):
    pages = [client.get(f"/v1/{what}", params=parameters).json()]
    while cursor := pages[-1]["cursor"]:
        pages.append(client.get(f"/v1/{what}", params=parameters | {"cursor": cursor}).json())
    return [page[what] for page in pages]


def ids_found(client, what, **parameters):
    return [row[what.removesuffix("s")] for page in every_page(client, what, **parameters) for row in page]


@pytest.mark.parametrize("scanned", [7, 50_000])
def test_pages_hold_each_match_once_with_the_exact_id_first(client, feed, monkeypatch, scanned):
    monkeypatch.setattr(browsing, "SCANNED_ROWS", scanned)
    client.delete("/v1/users/u12")
    users = set(feed.past["user"]) - {"u12"}
    assert sorted(ids_found(client, "users", limit=6)) == sorted(users)
    for limit in (1, 3):
        found = ids_found(client, "users", q="u1", limit=limit)
        assert found[0] == "u1"
        assert sorted(found) == sorted(user for user in users if "u1" in user)
    assert len(every_page(client, "items", q="no such title")) == -(-len(feed.items) // scanned)


def test_a_search_that_finds_nothing_takes_no_lock(client):
    with client.service.current.without_waiting() as is_held:
        assert is_held
        assert client.get("/v1/items", params={"q": "no such title"}).json()["items"] == []


def test_an_item_is_found_by_title_and_shown_as_it_is_held(client):
    item = {"item": "new/1", "title": "Die große Straße", "published": "2026-01-05T00:00:00Z"}
    client.post("/v1/items", json={"items": [item]})
    assert ids_found(client, "items", q="GROSSE") == ["new/1"]
    held = client.get("/v1/items/new/1").json()
    assert (held["title"], held["published"], held["on_offer"]) == (item["title"], "2026-01-05T00:00:00+00:00", True)
    client.delete("/v1/items/new/1")
    assert not client.get("/v1/items/new/1").json()["on_offer"]
    assert client.get("/v1/items/typo").status_code == 404


def test_limits(client):
    for query in ("items?limit=101", "users?limit=0", "users?cursor=-1", f"items?q={'x' * 257}", "users/u1?offset=-1"):
        assert client.get(f"/v1/{query}").status_code == 422


def test_without_the_key_only_the_consoles_own_files_are_served(model):
    with client_of(model, key="a-key-of-enough-letters") as client:
        for path in ("users", "users/u1", "items", "items/a1", "status"):
            assert client.get(f"/v1/{path}").status_code == 401
        assert client.get("/page/main.js").status_code == 200
        assert client.get("/page/%2e%2e/v1/users").status_code == 404
        assert client.get("/metrics").headers["WWW-Authenticate"].startswith("Basic")
        assert client.get("/").headers["WWW-Authenticate"].startswith("Bearer")


@pytest.mark.parametrize("name", ["auto", "mf"])
def test_a_history_is_whole_and_dated_whatever_the_model_holds(fitted, feed, name, store, tmp_path, monkeypatch):
    fitted(name).save(tmp_path / "feed.dz")
    user = feed.past["user"].mode()[0]
    had = set(feed.past.filter(user=user)["item"])
    with client_of(tmp_path / "feed.dz", store) as client:
        events = [
            {"user": user, "item": "first", "label": 0, "time": "2026-06-01T00:00:00Z"},
            {"user": user, "item": "second", "label": 1, "time": "2026-06-02T00:00:00Z"},
        ]
        client.post("/v1/events", json={"events": events})
        whole = client.get(f"/v1/users/{user}").json()
        assert {entry["item"] for entry in whole["history"]} == had | {"first", "second"}
        assert whole["total"] == len(whole["history"])
        latest = [(entry["item"], entry["label"], entry["time"][:10]) for entry in whole["history"][:2]]
        assert latest == [("second", 1, "2026-06-02"), ("first", 0, "2026-06-01")]
        page = client.get(f"/v1/users/{user}?offset=3&limit=4").json()
        assert page == whole | {"history": whole["history"][3:7]}
        assert client.get("/v1/users/typo").json() == {"history": [], "total": 0, "known": False}

        def fail(*_):
            raise StoreError("It is down.")

        monkeypatch.setattr(browsing.log, "of_users", fail)
        assert client.get(f"/v1/users/{user}").json()["total"] == whole["total"]


def test_an_action_model_dates_the_events_that_it_was_fitted_on(feed, tmp_path):
    likes = feed.past.filter(label=1).drop("label")
    dz.fit(likes, items=feed.items, likes_only=True).save(tmp_path / "likes.dz")
    last = likes.row(-1, named=True)
    with client_of(tmp_path / "likes.dz") as client:
        newest = client.get(f"/v1/users/{last['user']}").json()["history"][0]
    assert (newest["item"], newest["time"][:19]) == (last["item"], last["time"].isoformat()[:19])

"""Python, the command line and HTTP give the same answers, and refuse the same input."""

import io

import polars as pl
import pytest
from fastapi.testclient import TestClient
from polars.testing import assert_frame_equal

import dayzero as dz
from dayzero.server.app import create_app
from dayzero.server.service import Service
from tests.contract.cases import CASES, CUT

AT = f"{CUT:%Y-%m-%d}"


@pytest.fixture(scope="module", params=[case for case in CASES if case.spec.name == "auto"], ids=str)
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("surfaces") / "m.dz"
    request.param.fitted().save(path)
    return path


@pytest.fixture(scope="module")
def client(model):
    with TestClient(create_app(Service(model, model.with_suffix(".db"), {})), base_url="http://127.0.0.1") as client:
        yield client


@pytest.mark.parametrize(
    ("verb", "arguments", "body", "options"),
    [
        ("recommend", {}, {}, "--visitor"),
        ("recommend", {"history": ["a70", "a75"]}, None, "--history a70 --history a75"),
        ("recommend", {"user": "u1", "history": ["a70"]}, None, "--user u1 --history a70"),
        ("similar", {"item": "a70", "max_per": {"author": 1}}, None, "--item a70 --max-per author=1"),
        ("similar", {"item": ["a70", "a75"]}, {"items": ["a70", "a75", "typo"]}, "--item a70 --item a75"),
        ("audience", {"item": "a75"}, None, "--item a75"),
    ],
)
def test_they_agree(model, client, run, verb, arguments, body, options):
    expected = getattr(dz.load(model), verb)(k=4, at=AT, **arguments)
    reply = client.post(f"/v1/{verb}", json=(body or arguments) | {"k": 4, "at": AT}).raise_for_status()
    printed = run(verb, model, "-k", 4, "--at", AT, *options.split()).out
    for found in (pl.DataFrame(reply.json()["results"]), pl.read_csv(io.StringIO(printed))):
        assert_frame_equal(found.select(expected.columns), expected, check_dtypes=False, abs_tol=1e-5)


def test_rank_takes_a_visitor_over_http(model, client):
    expected = dz.load(model).rank(None, ["a1", "a76"], history=["a70"], at=AT)
    reply = client.post("/v1/rank", json={"items": ["a1", "a76"], "history": ["a70"], "at": AT}).raise_for_status()
    assert [each["score"] for each in reply.json()["results"]] == pytest.approx(expected["score"].to_list(), abs=1e-5)


def test_the_command_line_relates_the_whole_catalogue(model, run):
    rec = dz.load(model)
    assert run("similar", model, "-k", 3, "-o", "related.parquet").code == 0
    written = pl.read_parquet("related.parquet")
    assert written["source"].n_unique() == rec.describe()["live_items"]
    assert_frame_equal(written.filter(source="a70").select("item", "score"), rec.similar("a70", 3))


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("similar", {"item": "typo"}, "is unknown. Add it first"),
        ("similar", {"items": []}, "basket is empty"),
        ("similar", {}, "Give either"),
        ("similar", {"item": "a1", "items": ["a2"]}, "Give either"),
        ("similar", {"items": ["a1"] * 1001}, "1000"),
        ("audience", {"item": "typo"}, "is unknown. Add it first"),
        ("audience", {"item": "a1", "k": 1001}, "1000"),
        ("recommend", {"history": ["a1"] * 1001}, "1000"),
        ("explain", {"item": "a1"}, "user"),
    ],
)
def test_a_bad_request_is_refused(client, route, body, words):
    reply = client.post(f"/v1/{route}", json=body)
    assert reply.is_client_error
    assert words in reply.text


def test_python_refuses_a_history_that_is_one_id_or_too_long(model):
    rec = dz.load(model)
    with pytest.raises(dz.InputError, match="list of ids"):
        rec.recommend(None, history="a1")
    with pytest.raises(dz.InputError, match="at most 1,000"):
        rec.rank(None, ["a2"], history=["a1"] * 1001)

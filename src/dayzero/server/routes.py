"""The routes: parse, call, reply."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from dayzero.api.durable import DurableRecommender
from dayzero.errors import InputError
from dayzero.server import limits, schemas
from dayzero.server.dispatch import ReadRoute, WriteRoute
from dayzero.server.list_rules import take_rules
from dayzero.server.service import Service

_PREFIX = "/v1"
_SLOW_FIELDS = frozenset([*schemas.RulesBody.__annotations__, "show", "history"])
_NEVER_CONTEXT = schemas.EventRow.__annotations__.keys() - {"time", "type"}


def write_routes(service: Service) -> APIRouter:
    unavailable: dict[int | str, Any] = {503: {"description": "The store is unavailable. Try again."}}
    api = APIRouter(prefix=_PREFIX, route_class=WriteRoute, responses=unavailable)

    @api.post("/items")
    def add_items(body: schemas.ItemsBody) -> schemas.CountReply:
        """Add items, or replace their features. They can be ranked as soon as this returns."""
        with service.writing() as recommender:
            return {"count": recommender.add_items(body["items"])}

    @api.post("/users")
    def add_users(body: schemas.UsersBody) -> schemas.CountReply:
        """Add users' features, or replace them."""
        with service.writing() as recommender:
            return {"count": recommender.add_users(body["users"])}

    @api.post("/events")
    def add_events(body: schemas.EventsBody) -> schemas.ReceiptReply:
        """Commit actions, likes, skips or ratings, all or none. An `id` that has come before counts once."""
        with service.writing() as recommender:
            receipt = recommender.record(_with_context_columns(body["events"], recommender))
        return {"stored": receipt.stored, "repeated": receipt.repeated}

    @api.post("/impressions")
    def add_impressions(body: schemas.ImpressionsBody) -> schemas.ReceiptReply:
        """Commit what was shown. Each becomes a skip unless a like comes within the label window."""
        with service.writing() as recommender:
            shown = _with_context_columns(body["impressions"], recommender)
            receipt = recommender.show(shown, body.get("experiment"))
        return {"stored": receipt.stored, "repeated": receipt.repeated}

    @api.delete("/users/{id:path}", status_code=204)
    def forget(id: str) -> None:
        """Erase a user from the log, the state, the snapshots and every replica."""
        with service.writing() as recommender:
            recommender.forget(id)

    @api.delete("/items/{id:path}", status_code=204)
    def remove_item(id: str) -> None:
        """Stop recommending an item."""
        with service.writing() as recommender:
            recommender.remove_items([id])

    return api


def read_routes(service: Service) -> APIRouter:
    api = APIRouter(prefix=_PREFIX, route_class=ReadRoute)

    @api.post("/rank", response_model=schemas.ResultsReply)
    async def rank(body: schemas.RankBody) -> Response:
        """Order candidates, best first. Unknown ones are scored as featureless, and named."""
        recommender = service.current
        # A hop to a thread costs a quarter as much again as the work, so it is made only to wait.
        with recommender.without_waiting() as is_free:
            if is_free and _SLOW_FIELDS.isdisjoint(body):
                return _ranked(recommender, body)
        return await run_in_threadpool(_ranked, recommender, body)

    @api.post("/recommend", response_model=schemas.ResultsReply)
    def recommend(body: schemas.RecommendBody) -> Response:
        """The best items on offer that the user has not seen."""
        recommender = service.current
        options: dict[str, Any] = {"user": None, **body}
        rules = take_rules(options)
        with_titles = options.pop("titles", False)
        found = recommender.recommend(**options, **rules)
        if with_titles:
            found = _with_titles(recommender, found)
        if found.is_empty() and (hints := recommender.filter_hints(rules.get("where", {}))):
            return _reply(recommender.version, "results", found, hints=hints)
        return _reply(recommender.version, "results", found)

    @api.post("/similar", response_model=schemas.ResultsReply)
    def similar(body: schemas.SimilarBody) -> Response:
        """The items on offer that go with an item or a basket. A basket's unknown items are passed over, and named."""
        if ("item" in body) == ("items" in body):
            raise InputError('Give either "item", or a basket as "items".')
        recommender = service.current
        options: dict[str, Any] = dict(body)
        rules = take_rules(options)
        with_titles = options.pop("titles", False)
        basket = options.pop("items") if "items" in body else [options.pop("item")]
        found = recommender.similar(basket, **options, **rules)
        if with_titles:
            found = _with_titles(recommender, found)
        return _reply(recommender.version, "results", found, unknown_items=recommender.unknown(basket))

    @api.post("/audience", response_model=schemas.AudienceReply)
    def audience(body: schemas.AudienceBody) -> Response:
        """The users who are likeliest to come back soon and take to an item."""
        recommender = service.current
        return _reply(recommender.version, "results", recommender.audience(**body))

    @api.post("/explain", response_model=schemas.ReasonsReply)
    def explain(body: schemas.ExplainBody) -> Response:
        """The reasons for an item, then those against it, then what holds for any item."""
        recommender = service.current
        return _reply(recommender.version, "reasons", recommender.explain(**body))

    @api.get("/model")
    def describe() -> dict[str, Any]:
        """What the model is, what it was fitted on and what it holds now."""
        return service.current.describe()

    return api


def _with_context_columns(
    rows: Sequence[Mapping[str, Any]], recommender: DurableRecommender
) -> Sequence[Mapping[str, Any]]:
    names = dict.fromkeys(name for row in rows for name in row.get("context") or ())
    if not names:
        return rows
    recommender.check_context(names)
    if taken := names.keys() & _NEVER_CONTEXT:
        raise InputError(f'"{min(taken)}" is a field of the event, so it cannot be in its context.')
    if len(names) > limits.COLUMNS:
        raise InputError(f"The contexts have over {limits.COLUMNS} different names, which is the limit.")
    return [{**(row.get("context") or {}), **row, "context": None} for row in rows]


def _with_titles(recommender: DurableRecommender, found: pl.DataFrame) -> pl.DataFrame:
    return found.with_columns(title=pl.Series(recommender.titles(found["item"]), dtype=pl.String))


def _ranked(recommender: DurableRecommender, body: schemas.RankBody) -> Response:
    options: dict[str, Any] = {"user": None, **body}
    rules = take_rules(options)
    found = recommender.rank(**options, **rules)
    return _reply(recommender.version, "results", found, unknown_items=recommender.unknown(body["items"]))


def _reply(version: str, name: str, table: pl.DataFrame, **more: object) -> Response:
    """Polars writes the rows, which is many times faster than a dict for each."""
    head = json.dumps({"model": version, **more}).removesuffix("}")
    return Response(f'{head}, "{name}": {table.write_json()}}}', media_type="application/json")

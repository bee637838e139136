"""The routes: parse, call, reply."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from fastapi import APIRouter, Response

from dayzero.errors import InputError
from dayzero.server import schemas
from dayzero.server.service import Service


def routes(service: Service) -> APIRouter:
    api = APIRouter(prefix="/v1", responses={503: {"description": "The store is unavailable. Try again."}})

    @api.post("/items")
    def add_items(body: schemas.Items) -> schemas.Count:
        """Add items, or replace their features. They can be ranked as soon as this returns."""
        return {"count": service.write(lambda recommender: recommender.add_items(body["items"]))}

    @api.post("/users")
    def add_users(body: schemas.Users) -> schemas.Count:
        """Add users' features, or replace them."""
        return {"count": service.write(lambda recommender: recommender.add_users(body["users"]))}

    @api.post("/events")
    def add_events(body: schemas.Events) -> schemas.Receipt:
        """Commit likes, skips or ratings, all or none. An `id` that has come before counts once."""
        stored, repeated = service.write(lambda recommender: recommender.record(flat(body["events"])))
        return {"stored": stored, "repeated": repeated}

    @api.post("/impressions")
    def add_impressions(body: schemas.Impressions) -> schemas.Receipt:
        """Commit what was shown. Each becomes a skip unless a like comes within the label window."""
        stored, repeated = service.write(lambda recommender: recommender.show(flat(body["impressions"])))
        return {"stored": stored, "repeated": repeated}

    def flat(rows: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
        """Rows with their context as columns."""
        names = {name: None for row in rows for name in row.get("context") or ()}
        service.current.follower.bundle.catalogue.contexts.check_names(names)
        if taken := names.keys() & schemas.Event.__annotations__.keys() - {"time"}:
            raise InputError(f'"{taken.pop()}" is a field of the event, so it cannot be in its context.')
        return [{**(row.get("context") or {}), **row, "context": None} for row in rows] if names else rows

    # On the event loop: a hop to a thread would cost a quarter as much again as the work.
    @api.post("/rank", response_model=schemas.Results)
    async def rank(body: schemas.Rank) -> Response:
        """Order candidates, best first. Unknown ones are scored as featureless, and named."""
        recommender, items = service.current, body["items"]
        found = recommender.rank(body["user"], items, k=body.get("k"), context=body.get("context"), at=body.get("at"))
        return _reply(recommender.version, "results", found, unknown_items=recommender.unknown(items))

    @api.post("/recommend", response_model=schemas.Results)
    def recommend(body: schemas.Recommend) -> Response:
        """The best live items that the user has not seen."""
        recommender = service.current
        options = {key: value for key, value in body.items() if key not in ("filter", "titles")}
        found = recommender.recommend(**options, **body.get("filter") or {})  # type: ignore[arg-type]
        if body.get("titles"):
            found = found.with_columns(title=pl.Series(recommender.titles(found["item"]), dtype=pl.String))
        return _reply(recommender.version, "results", found)

    @api.post("/explain", response_model=schemas.Reasons)
    def explain(body: schemas.Explain) -> Response:
        """What moved a score, largest first."""
        recommender = service.current
        return _reply(recommender.version, "reasons", recommender.explain(**body))

    @api.get("/users/{id:path}")
    def history(id: str) -> dict[str, Any]:
        """The past items that the model holds for a user."""
        return {"history": service.current.history(id).to_dicts()}

    @api.delete("/users/{id:path}", status_code=204)
    def forget(id: str) -> None:
        """Erase a user from the log, the state, the snapshots and every replica."""
        service.write(lambda recommender: recommender.forget(id))

    @api.delete("/items/{id:path}", status_code=204)
    def remove_item(id: str) -> None:
        """Stop recommending an item."""
        service.write(lambda recommender: recommender.remove_items([id]))

    @api.get("/model")
    def describe() -> dict[str, Any]:
        """What the model is, what it was fitted on and what it holds now."""
        return service.current.describe()

    return api


def _reply(version: str, name: str, table: pl.DataFrame, **more: object) -> Response:
    """Polars writes the rows, which is many times faster than a dict for each."""
    head = json.dumps({"model": version, **more}).removesuffix("}")
    return Response(f'{head}, "{name}": {table.write_json()}}}', media_type="application/json")

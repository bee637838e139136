"""The routes that the console reads: users, items and how the server is doing."""

import math
from typing import Annotated, NotRequired

from fastapi import APIRouter, HTTPException, Query
from typing_extensions import TypedDict

from dayzero.server import limits
from dayzero.server.service import Service

PAGE_ROWS = 100
HISTORY_ROWS = 10_000
_LAST_ROW = 2**31 - 1

Text = Annotated[str, Query(max_length=limits.NAME_CHARACTERS, description="Part of an id or a title, in any case")]
Cursor = Annotated[int | None, Query(ge=1, le=_LAST_ROW, description="From the reply before")]
PageRows = Annotated[int, Query(ge=1, le=PAGE_ROWS)]
Offset = Annotated[int, Query(ge=0, le=_LAST_ROW)]
HistoryRows = Annotated[int, Query(ge=0, le=HISTORY_ROWS)]


class UserSummary(TypedDict):
    user: str
    items: int


class UsersPage(TypedDict):
    users: list[UserSummary]
    total: int
    cursor: int | None


class ItemSummary(TypedDict):
    item: str
    title: str | None
    on_offer: bool
    listed: bool
    published: str | None
    age_from: str | None
    events: int


class ItemsPage(TypedDict):
    items: list[ItemSummary]
    total: int
    cursor: int | None


class HistoryEntry(TypedDict):
    item: str | None
    title: str | None
    label: NotRequired[float | None]
    rating: NotRequired[float | None]
    type: str | None
    time: str | None


class HistoryPage(TypedDict):
    history: list[HistoryEntry]
    total: int
    known: bool


class StatusReply(TypedDict):
    model: str
    store_up: bool
    live_items: int
    events: int
    unlisted_events: int
    swaps: dict[str, int]
    live: dict[str, float | None]


def browsing_routes(service: Service) -> APIRouter:
    api = APIRouter(prefix="/v1")

    @api.get("/users", response_model=UsersPage)
    def find_users(q: Text = "", cursor: Cursor = None, limit: PageRows = 20) -> object:
        """Search the users. A page may be short or empty: go on until `cursor` is null."""
        return service.current.browser.users(q, cursor, limit)

    @api.get("/users/{id:path}", response_model=HistoryPage)
    def history(id: str, offset: Offset = 0, limit: HistoryRows = HISTORY_ROWS) -> object:
        """The items that a user has had, newest first. An unknown user has none."""
        return service.current.browser.history(id, offset, limit)

    @api.get("/items", response_model=ItemsPage)
    def find_items(q: Text = "", cursor: Cursor = None, limit: PageRows = 20) -> object:
        """Search the items. A page may be short or empty: go on until `cursor` is null."""
        return service.current.browser.items(q, cursor, limit)

    @api.get("/items/{id:path}", response_model=ItemSummary, responses={404: {"description": "No item has this id."}})
    def item(id: str) -> object:
        """One item as it is held."""
        if found := service.current.browser.item(id):
            return found
        raise HTTPException(404, "No item has this id.")

    @api.get("/status")
    async def status() -> StatusReply:
        """The main figures of /metrics. Those in `live` are null until there are events."""
        recommender = service.current
        now = recommender.status()
        return {
            "model": recommender.version,
            "store_up": now.store_up,
            "live_items": now.live_items,
            "events": now.events,
            "unlisted_events": now.unlisted_events,
            "swaps": service.swaps,
            "live": {name: value if math.isfinite(value) else None for name, value in now.drift.items()},
        }

    return api

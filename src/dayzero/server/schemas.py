"""Request and reply bodies."""

from typing import Annotated, Any, NotRequired, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, StrictFloat, StrictInt, StrictStr, with_config
from typing_extensions import TypedDict

from dayzero.server import limits, rows

_Element = TypeVar("_Element")
_strict = with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
_64_BITS = Field(ge=-(2**63), lt=2**63)
_Name = Annotated[StrictStr, Field(min_length=1, max_length=limits.NAME_CHARACTERS)]
_Batch = Annotated[list[_Element], Field(max_length=limits.BATCH, fail_fast=True)]

Id = Annotated[_Name | Annotated[int, _64_BITS], Field(union_mode="left_to_right")]
Ids = Annotated[list[Id], Field(max_length=limits.CANDIDATES, fail_fast=True)]
Time = Annotated[
    _Name | Annotated[StrictInt, _64_BITS] | StrictFloat,
    Field(description="ISO 8601 (UTC if it has no zone), or Unix time"),
]
Row = Annotated[
    dict[str, Any],
    Field(description="Each value is text, a number, true, false, a list of these, or null"),
    AfterValidator(rows.flat_row),
]
NestedRows = Annotated[
    _Batch[dict[str, Any]],
    Field(description="An id and any features. The fields of an object become the columns parent.child"),
    AfterValidator(rows.nested_rows),
]


@_strict
class Items(TypedDict):
    items: Annotated[NestedRows, Field(examples=[[{"item": "a1", "title": "A new story"}]])]


@_strict
class Users(TypedDict):
    users: Annotated[NestedRows, Field(examples=[[{"user": "ana", "country": "PT"}]])]


@_strict
class Impression(TypedDict):
    user: Id
    item: Id
    time: NotRequired[Time | None]
    id: NotRequired[Id | None]
    context: NotRequired[Row | None]


@_strict
class Event(Impression):
    type: NotRequired[Annotated[Id | None, Field(description="What the user did, such as view or purchase")]]
    label: NotRequired[Annotated[int, Field(ge=-1, le=1, description="A model of actions needs none")]]
    rating: NotRequired[float]
    known_at: NotRequired[Time | None]


@_strict
class Impressions(TypedDict):
    impressions: _Batch[Impression]


@_strict
class Events(TypedDict):
    events: _Batch[Event]


@_strict
class Query(TypedDict):
    user: Id
    context: NotRequired[Row | None]
    at: NotRequired[Time | None]


@_strict
class Rank(Query):
    items: Ids
    k: NotRequired[Annotated[int, Field(ge=0, le=limits.CANDIDATES)] | None]


@_strict
class Filter(TypedDict, total=False):
    where: Annotated[Row, Field(description="Category or tags columns, each with a value or a list of values")]
    max_age: Annotated[_Name, Field(examples=["2d"])]
    exclude: Ids


@_strict
class Recommend(Query):
    k: NotRequired[Annotated[int, Field(ge=0, le=limits.RESULTS)]]
    filter: NotRequired[Filter | None]
    explore: NotRequired[Annotated[float, Field(ge=0, le=1)]]
    titles: NotRequired[bool]


@_strict
class Explain(Query):
    item: Id


class Count(TypedDict):
    count: int


class Receipt(TypedDict):
    stored: int
    repeated: int


class Result(TypedDict):
    item: str
    score: float
    explored: NotRequired[bool]
    title: NotRequired[str]


class Results(TypedDict):
    model: str
    results: list[Result]
    unknown_items: NotRequired[list[str]]
    hints: NotRequired[list[str]]


class Reason(TypedDict):
    reason: str
    item: str | None
    title: str | None
    effect: float


class Reasons(TypedDict):
    model: str
    reasons: list[Reason]

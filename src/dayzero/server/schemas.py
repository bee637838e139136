"""Request and reply bodies, with their limits."""

from typing import Annotated, NotRequired

from pydantic import ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr, with_config
from typing_extensions import TypedDict

from dayzero.store.records import LONGEST_ID

BODY_BYTES = 16 * 2**20
BATCH = CANDIDATES = 10_000
TEXT_CHARACTERS, LIST_LENGTH, COLUMNS, MOST_RESULTS = 100_000, 8192, 200, 1000

_strict = with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
_Whole = Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)]
_Text = Annotated[StrictStr, Field(max_length=TEXT_CHARACTERS)]
_Name = Annotated[StrictStr, Field(min_length=1, max_length=LONGEST_ID)]
_Scalar = _Text | StrictBool | _Whole | StrictFloat
_Value = _Scalar | Annotated[list[_Scalar], Field(max_length=LIST_LENGTH)] | None
Id = Annotated[_Name | Annotated[int, Field(ge=-(2**63), lt=2**63)], Field(union_mode="left_to_right")]
Time = Annotated[_Name | _Whole | StrictFloat, Field(description="ISO 8601 (UTC if it has no zone), or Unix time")]
Row = Annotated[dict[_Name, _Value], Field(max_length=COLUMNS)]


@_strict
class Items(TypedDict):
    items: Annotated[list[Row], Field(max_length=BATCH, examples=[[{"item": "a1", "title": "A new story"}]])]


@_strict
class Users(TypedDict):
    users: Annotated[list[Row], Field(max_length=BATCH, examples=[[{"user": "ana", "country": "PT"}]])]


@_strict
class Impression(TypedDict):
    user: Id
    item: Id
    time: NotRequired[Time | None]
    id: NotRequired[Id | None]
    context: NotRequired[Row | None]


@_strict
class Event(Impression):
    label: NotRequired[Annotated[int, Field(ge=-1, le=1)]]
    rating: NotRequired[float]
    known_at: NotRequired[Time | None]


@_strict
class Impressions(TypedDict):
    impressions: Annotated[list[Impression], Field(max_length=BATCH)]


@_strict
class Events(TypedDict):
    events: Annotated[list[Event], Field(max_length=BATCH)]


@_strict
class Query(TypedDict):
    user: Id
    context: NotRequired[Row | None]
    at: NotRequired[Time | None]


@_strict
class Rank(Query):
    items: Annotated[list[Id], Field(max_length=CANDIDATES)]
    k: NotRequired[Annotated[int, Field(ge=0, le=CANDIDATES)] | None]


@_strict
class Filter(TypedDict, total=False):
    where: Annotated[Row, Field(description="Category or tags columns, each with a value or a list of values")]
    max_age: Annotated[_Name, Field(examples=["2d"])]
    exclude: Annotated[list[Id], Field(max_length=CANDIDATES)]


@_strict
class Recommend(Query):
    k: NotRequired[Annotated[int, Field(ge=0, le=MOST_RESULTS)]]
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


class Reason(TypedDict):
    reason: str
    item: str | None
    title: str | None
    effect: float


class Reasons(TypedDict):
    model: str
    reasons: list[Reason]

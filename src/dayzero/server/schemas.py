"""Request and reply bodies."""

from typing import Annotated, Any, NotRequired, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, StrictFloat, StrictInt, StrictStr, with_config
from typing_extensions import TypedDict

from dayzero.bundle.answers import MOST_GIVEN
from dayzero.ranking import rules
from dayzero.server import limits, rows

_Element = TypeVar("_Element")
_strict = with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
_64_BITS = Field(ge=-(2**63), lt=2**63)
_Name = Annotated[StrictStr, Field(min_length=1, max_length=limits.NAME_CHARACTERS)]
_Batch = Annotated[list[_Element], Field(max_length=limits.BATCH, fail_fast=True)]

Id = Annotated[_Name | Annotated[int, _64_BITS], Field(union_mode="left_to_right")]
IdList = Annotated[list[Id], Field(max_length=limits.CANDIDATES, fail_fast=True)]
GivenItems = Annotated[list[Id], Field(max_length=MOST_GIVEN, fail_fast=True)]
Time = Annotated[
    _Name | Annotated[StrictInt, _64_BITS] | StrictFloat,
    Field(description="ISO 8601 (UTC if it has no zone), or Unix time"),
]
Experiment = Annotated[_Name | None, Field(description="A label that the report compares by", examples=["control"])]
Row = Annotated[
    dict[str, Any],
    Field(description="Each value is text, a number, true, false, a list of these, or null"),
    AfterValidator(rows.flat_row),
]
Where = Annotated[
    dict[str, Any],
    Field(description="Item columns, each with a value, a list of values, or an object of in, not, min and max"),
    AfterValidator(rows.nested_row),
]
NestedRows = Annotated[
    _Batch[dict[str, Any]],
    Field(description="An id and any features. The fields of an object become the columns parent.child"),
    AfterValidator(rows.nested_rows),
]


@_strict
class ItemsBody(TypedDict):
    items: Annotated[NestedRows, Field(examples=[[{"item": "a1", "title": "A new story"}]])]


@_strict
class UsersBody(TypedDict):
    users: Annotated[NestedRows, Field(examples=[[{"user": "ana", "country": "PT"}]])]


@_strict
class _LogRow(TypedDict):
    user: Id
    item: Id
    time: NotRequired[Time | None]
    id: NotRequired[Id | None]
    context: NotRequired[Row | None]


@_strict
class ImpressionRow(_LogRow):
    position: NotRequired[Annotated[int, Field(ge=0, le=limits.CANDIDATES, description="Its place in the list")]]


@_strict
class EventRow(_LogRow):
    type: NotRequired[Annotated[Id | None, Field(description="What the user did, such as view or purchase")]]
    label: NotRequired[Annotated[int, Field(ge=-1, le=1, description="A model of actions needs none")]]
    rating: NotRequired[float]
    known_at: NotRequired[Time | None]


@_strict
class ImpressionsBody(TypedDict):
    impressions: _Batch[ImpressionRow]
    experiment: NotRequired[Experiment]


@_strict
class EventsBody(TypedDict):
    events: _Batch[EventRow]


@_strict
class QueryBody(TypedDict):
    context: NotRequired[Row | None]
    at: NotRequired[Time | None]


@_strict
class VisitBody(QueryBody):
    user: NotRequired[Annotated[Id | None, Field(description="Absent for a visitor")]]
    history: NotRequired[Annotated[GivenItems | None, Field(description="Just liked, oldest first. It is not stored")]]


@_strict
class FilterBody(TypedDict, total=False):
    where: Where
    max_age: Annotated[_Name, Field(examples=["2d"])]
    exclude: IdList


@_strict
class RulesBody(TypedDict, total=False):
    filter: FilterBody | None
    max_per: Annotated[dict[_Name, rules.Cap], Field(max_length=rules.MOST_CAPS, examples=[{"author": 2}])]
    diversity: rules.Share
    boost: Annotated[
        list[tuple[Where, rules.Factor]],
        Field(max_length=rules.MOST_BOOSTS, fail_fast=True, examples=[[[{"brand": "own"}, 1.5]]]),
    ]


@_strict
class PageBody(TypedDict, total=False):
    show: Annotated[bool, Field(description="Log the reply as impressions, and leave out what was just shown")]
    experiment: Experiment


@_strict
class RankBody(VisitBody, RulesBody, PageBody):
    items: IdList
    k: NotRequired[Annotated[int, Field(ge=0, le=limits.CANDIDATES)] | None]


@_strict
class RecommendBody(VisitBody, RulesBody, PageBody):
    k: NotRequired[Annotated[int, Field(ge=0, le=limits.RESULTS)]]
    repeats: NotRequired[Annotated[bool, Field(description="Items that the user has had may come back")]]
    explore: NotRequired[Annotated[float, Field(ge=0, le=1)]]
    titles: NotRequired[bool]


@_strict
class SimilarBody(QueryBody, RulesBody):
    item: NotRequired[Id]
    items: NotRequired[Annotated[GivenItems, Field(description="A basket, in place of item")]]
    k: NotRequired[Annotated[int, Field(ge=0, le=limits.RESULTS)]]
    titles: NotRequired[bool]


@_strict
class AudienceBody(QueryBody):
    item: Id
    k: NotRequired[Annotated[int, Field(ge=0, le=limits.RESULTS)]]


@_strict
class ExplainBody(QueryBody):
    user: Id
    item: Id


class CountReply(TypedDict):
    count: int


class ReceiptReply(TypedDict):
    stored: int
    repeated: int


class ResultRow(TypedDict):
    item: str
    score: float
    explored: NotRequired[bool]
    impression: NotRequired[str]
    title: NotRequired[str]


class ResultsReply(TypedDict):
    model: str
    results: list[ResultRow]
    unknown_items: NotRequired[list[str]]
    hints: NotRequired[list[str]]


class AudienceRow(TypedDict):
    user: str
    score: float


class AudienceReply(TypedDict):
    model: str
    results: list[AudienceRow]


class ReasonRow(TypedDict):
    reason: str
    item: str | None
    title: str | None
    effect: float


class ReasonsReply(TypedDict):
    model: str
    reasons: list[ReasonRow]

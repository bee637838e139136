"""What a caller may ask of a list."""

from typing import Annotated, Any

import pydantic
from pydantic import Field

from dayzero.base.settings import Duration, Settings
from dayzero.data.values import as_ids

MOST_CAPS = 8
LARGEST_CAP = 1_000_000
MOST_BOOSTS = 16
LARGEST_FACTOR = 1000
LONGEST_DIVERSE_LIST = 1000

Cap = Annotated[int, Field(ge=1, le=LARGEST_CAP)]
Factor = Annotated[float, Field(ge=1 / LARGEST_FACTOR, le=LARGEST_FACTOR)]
Share = Annotated[float, Field(ge=0, le=1)]


class ListRules(Settings):
    where: dict[str, Any] = pydantic.Field(default_factory=dict)
    """For each column: a value, a list of which an item must have one, or an object of in, not, min and max."""
    max_age: Duration | None = None
    """Leave out items that were published, added or first shown longer ago than this."""
    exclude: Annotated[list[str], pydantic.BeforeValidator(as_ids)] = pydantic.Field(default_factory=list)
    """Items to leave out."""
    repeats: bool = False
    """Let the user's own past items come back, apart from those that they disliked."""
    max_per: Annotated[dict[str, Cap], Field(max_length=MOST_CAPS)] | None = None
    """For category and tags columns, the most items that may share a value."""
    diversity: Share = 0
    """How much an item's likeness to those above it counts against it. Any at all keeps near-identical items apart."""
    boost: Annotated[list[tuple[dict[str, Any], Factor]], Field(max_length=MOST_BOOSTS)] | None = None
    """Pairs of a `where` and a factor. Items that match are ordered as if their scores were that many times as high."""

    @property
    def changes_order(self) -> bool:
        return bool(self.max_per or self.diversity or self.boost)

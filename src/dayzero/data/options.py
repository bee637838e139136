"""How to understand the user's tables. Saved with the model, so later tables are read the same way."""

from datetime import timedelta
from typing import Annotated, Literal, Self

import pydantic

from dayzero.base.settings import Duration, Settings

Role = Literal["user", "item", "time", "known_at", "label", "rating", "type", "impressions", "published"]
Kind = Literal["text", "category", "tags", "number", "time", "vector", "ignore"]
_Names = Annotated[
    tuple[str, ...], pydantic.BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]


class DataOptions(Settings):
    context: _Names = ()
    """Columns of the events table that are known when an item is shown. Other columns are unused."""
    columns: dict[Role, str] = {}  # noqa: RUF012
    """The column that plays each role, where its name is not a common one."""
    kinds: dict[str, Kind] = {}  # noqa: RUF012
    """The kind of a feature column, where the inferred one is wrong."""
    positive: str | None = None
    """The rule that makes an event a like, such as 'rating>=4'."""
    likes_only: bool = False
    """The log holds likes and no skips."""
    weights: dict[str, float] = {}  # noqa: RUF012
    """What each type of action is worth, where that is not 1. 0 teaches but is no target, and less is a dislike."""
    live_window: Duration | None = None
    """With likes only: how long an item stays live after its publication or last like."""
    label_delay: Duration = timedelta(0)
    """How long after an impression its outcome is known, where there is no known_at column."""
    time_format: str | None = None
    """How times are spelled, such as '%d/%m/%Y %H:%M'."""
    encoding: str | None = None
    """The encoding of text files, if not UTF-8."""
    text_encoder: str | None = None
    """A sentence-transformers model, by name or folder, that also encodes the items' text."""

    @pydantic.model_validator(mode="after")
    def _one_kind_of_like(self) -> Self:
        if self.live_window is not None and not self.likes_only:
            raise ValueError("--live-window goes with --likes-only")
        return self

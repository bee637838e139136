"""How to understand the user's tables. Saved with the model, so later tables are read the same way."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Literal

import pydantic

from dayzero.base.settings import Duration, Settings

Role = Literal["user", "item", "time", "known_at", "label", "rating", "type", "impressions", "published"]
Kind = Literal["text", "category", "tags", "number", "time", "vector", "ignore"]


def _one_or_many(texts: object) -> object:
    return [texts] if isinstance(texts, str) else texts


def type_name(text: str) -> str:
    """A type of action, as `events.read_types` spells it."""
    return text.strip().lower()


def _folded_keys(weights: object) -> object:
    if not isinstance(weights, Mapping):
        return weights
    folded = {type_name(str(name)): weight for name, weight in weights.items()}
    if len(folded) < len(weights):
        raise ValueError("a type is given twice, as letter case is ignored")
    return folded


_Texts = Annotated[tuple[str, ...], pydantic.BeforeValidator(_one_or_many)]
_Weights = Annotated[dict[str, float], pydantic.BeforeValidator(_folded_keys)]


class DataOptions(Settings):
    context: _Texts = ()
    """Columns of the events table that are known when an item is shown. Other columns are unused."""
    columns: dict[Role, str] = {}  # noqa: RUF012
    """The column that plays each role, where its name is not a common one."""
    kinds: dict[str, Kind] = {}  # noqa: RUF012
    """The kind of a feature column, where the inferred one is wrong."""
    keep: _Texts = ()
    """Rules that an event must pass to be read, such as 'quantity>0'."""
    positive: str | None = None
    """The rule that makes an event a like, such as 'rating>=4' or 'type in cart,purchase'."""
    funnel: bool | None = None
    """Whether a like and the skip of the same user and item before it are one impression. Default: as the log shows."""
    likes_only: bool = False
    """The log holds actions, not impressions with labels. It is set for any log with no label or rating."""
    weights: _Weights = {}  # noqa: RUF012
    """What each type of action is worth, where that is not 1. 0 teaches but is no target, and less is a dislike."""
    live_window: Duration | None = None
    """For actions: how long an item stays live after its publication or last action."""
    label_delay: Duration = timedelta(0)
    """How long after an impression its outcome is known, where there is no known_at column."""
    time_format: str | None = None
    """How times are spelled, such as '%d/%m/%Y %H:%M'."""
    encoding: str | None = None
    """The encoding of text files, if not UTF-8."""
    text_encoder: str | None = None
    """A sentence-transformers model, by name or folder, that also encodes the items' text."""

    @property
    def dislikes(self) -> list[str]:
        """The types of action whose weight is negative."""
        return [name for name, weight in self.weights.items() if weight < 0]

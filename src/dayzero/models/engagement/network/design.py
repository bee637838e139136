"""What a network is built from, and what it is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Tensor

if TYPE_CHECKING:  # training must run without pydantic
    from dayzero.models.engagement.settings import EngagementSettings


class Sizes(NamedTuple):
    """Rows in each embedding table, padding included."""

    item_tokens: int
    user_tokens: int
    context_tokens: int
    users: int
    items: int


@dataclass(frozen=True)
class NetworkConfig:
    name: str
    settings: "EngagementSettings"
    sizes: Sizes
    likes_only: bool

    @cached_property
    def depth(self) -> int:
        return self.settings.depth or {"mf": 1, "mf-deep": 5}.get(self.name, 2)


class Inputs(NamedTuple):
    """n queries. All but `item` and `pair_signals` have one row where the queries share a user and a moment."""

    item: Tensor
    """[n]: rows of the table of item vectors."""
    history: Tensor
    """[n, 2, k]: rows of the same table, skips then likes, newest first."""
    user_signals: Tensor
    pair_signals: Tensor
    user: Tensor
    """[n]: the user's row."""
    user_tokens: Bag
    context: Bag

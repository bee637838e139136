"""What a model is built from, and what its head is given."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from dayzero.base.arrays import Metadata
from dayzero.models.engagement.state.features import FeatureNames, Part, StateFeatures
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Tensor

if TYPE_CHECKING:  # training must run without pydantic
    from dayzero.models.engagement.settings import EngagementSettings


class Architecture(NamedTuple):
    """What sets one engagement model apart. `models.specs` has one for each."""

    parts: tuple[Part, ...]
    features: FeatureNames
    """The parts of State that it needs, and the features that it reads from them."""
    head: str = ""
    """For a network: a key of `network.HEADS`."""
    depth: int = 2
    """For a network: the layers in F, unless a setting gives them."""


class TableSizes(NamedTuple):
    """Rows in each embedding table, padding included."""

    item_tokens: int
    user_tokens: int
    context_tokens: int
    users: int
    items: int


@dataclass(frozen=True)
class ModelConfig:
    head: str
    depth: int
    features: FeatureNames
    settings: "EngagementSettings"
    sizes: TableSizes
    likes_only: bool

    def pack(self) -> Metadata:
        return {
            "head": self.head,
            "depth": self.depth,
            "user_features": list(self.features.user),
            "pair_features": list(self.features.pair),
            "settings": self.settings.model_dump(mode="json"),
            "sizes": {
                "item_tokens": self.sizes.item_tokens,
                "user_tokens": self.sizes.user_tokens,
                "context_tokens": self.sizes.context_tokens,
                "users": self.sizes.users,
                "items": self.sizes.items,
            },
            "likes_only": self.likes_only,
        }

    @classmethod
    def unpack(cls, metadata: Metadata, settings_class: Any) -> Self:
        """`settings_class` is `EngagementSettings`, or a plain namespace where pydantic is missing."""
        sizes = metadata["sizes"]
        return cls(
            head=metadata["head"],
            depth=metadata["depth"],
            features=FeatureNames(tuple(metadata["user_features"]), tuple(metadata["pair_features"])),
            settings=settings_class(**metadata["settings"]),
            sizes=TableSizes(
                item_tokens=sizes["item_tokens"],
                user_tokens=sizes["user_tokens"],
                context_tokens=sizes["context_tokens"],
                users=sizes["users"],
                items=sizes["items"],
            ),
            likes_only=metadata["likes_only"],
        )


class HeadInputs(NamedTuple):
    """n queries. All but `item` and `pair_features` have one row where the queries share a user and a moment."""

    item: Tensor
    """[n]: rows of the table of item vectors."""
    history: Tensor
    """[n, 2, k]: rows of the same table, skips then likes, newest first."""
    user_features: Tensor
    pair_features: Tensor
    """Columns as in the config's `features`."""
    user: Tensor
    """[n]: the user's row."""
    user_tokens: Bag
    context: Bag

    @classmethod
    def of(cls, user: Tensor, item: Tensor, known: StateFeatures, user_tokens: Bag, context: Bag) -> Self:
        return cls(item, known.history, known.user, known.pair, user, user_tokens, context)

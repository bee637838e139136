"""What an engagement model is fitted from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dayzero.arrays import Times
from dayzero.data.options import Kind
from dayzero.engine import Log, Tokens
from dayzero.feed.network.bags import Bag
from dayzero.feed.state.state import Extent


@dataclass(frozen=True)
class Material:
    """The training log, with the tokens of its users and items by row."""

    name: str
    log: Iterable[Log]
    """In the order of folding, in parts that can be read again and again."""
    shown: Iterable[Log]
    """The same in order of time."""
    extent: Extent
    items: Tokens
    item_slots: Sequence[Kind]
    published: Times
    users: Tokens
    validate_from: int | None
    live_window: int

    def bags(self) -> tuple[Bag, Bag]:
        """The tokens of the items and of the users, as the networks take them."""
        return Bag(self.items.index, self.items.weight), Bag(self.users.index, self.users.weight)

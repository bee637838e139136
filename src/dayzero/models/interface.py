"""What every model offers. A model speaks in row numbers and arrays; ids and tables stop at the catalogue."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from dayzero.base.arrays import Array, Floats, Metadata, Packed, Rows, Times
from dayzero.base.log import Log, Queries, Query, Tokens


class Reason(NamedTuple):
    reason: str
    item: int
    """The row of the past item that it is about, or 0."""
    effect: float
    is_general: bool = False
    """Whether it holds for any item, and so does not say why this one beat the others."""


class Allowed(Protocol):
    """The items that one list may hold."""

    @property
    def seen(self) -> Rows:
        """The items that the user has had or has excluded. A source of new items does well to pass over them."""

    def among(self, rows: Rows) -> Array:
        """Whether each of these items is allowed. The cost does not grow with the catalogue."""

    def mask(self) -> Array:
        """Whether each item of the catalogue is allowed."""


class Scorer(Protocol):
    """A model's view of one user at one moment. It writes nothing to State."""

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        """Allowed items that very likely include the best k. There are k if k are allowed."""

    def score(self, items: Rows) -> Floats:
        """An item's score never depends on the other items."""


class Audience(Protocol):
    """A model's view of one item at one moment. It writes nothing to State."""

    def retrieve(self, count: int) -> Iterator[int]:
        """Every user, the most promising first by a cheap guess. About `count` of them will be read."""

    def score(self, users: Rows) -> Floats:
        """How likely each user is to come back soon and take to the item."""


class Model(Protocol):
    """Fitted weights, together with the State that they read."""

    def resize(self, users: int, items: int) -> None:
        """Make room for this many user and item rows. New rows start blank, and queries may go on meanwhile."""

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        """Give items their features and publication times (`NEVER` where unknown)."""

    def set_users(self, rows: Rows, tokens: Tokens) -> None:
        """Give users their features."""

    def check(self, values: Floats) -> int | None:
        """The position of the first value that the model cannot take, if there is one."""

    def update(self, log: Log) -> None:
        """Fold events into State."""

    def retract(self, skips: Log) -> None:
        """Undo skips that were folded, as far as counts and history go, so that a late like can take their place."""

    def release(self, rows: Rows) -> Rows:
        """Blank those of these item rows that nothing refers to any more, and return them for reuse."""

    def forget(self, user: int) -> None:
        """Erase all that is filed under a user."""

    def evict(self, user: int) -> None:
        """Blank a user's row for reuse. What items have learned from the user stays."""

    def last_active(self, users: Rows) -> Times:
        """The time of each user's latest event, or `NEVER`."""

    def scorer(self, query: Query) -> Scorer:
        """For ranking many items for one user. It is valid until State next changes."""

    def related(self, query: Query) -> Scorer:
        """For ranking items by how well they go with those of `query.history`, which have no order."""

    def audience(self, query: Query, item: int) -> Audience:
        """For ranking users for one item, at the query's moment and in its context."""

    def score(self, queries: Queries) -> Floats:
        """Score pairs of a user and an item."""

    def replay(self, log: Log, queries: Queries) -> Floats:
        """Fold the log, and score each query (in time order) after the events known strictly before it."""

    def explain(self, query: Queries) -> list[Reason]:
        """What moved one query's score."""

    def embed(self, rows: Rows) -> Floats:
        """A vector for each item, of width 0 if the model has none."""

    def history(self, user: int, time: int) -> tuple[Rows, Floats, Times]:
        """The items that stand for a user's past, with each one's label or rating, and its time or `NEVER`."""

    def describe(self) -> Metadata:
        """Its settings, and how its training went."""

    def pack(self) -> Packed:
        """Everything that its spec's `load` needs. Packing changes nothing, so queries may go on meanwhile."""

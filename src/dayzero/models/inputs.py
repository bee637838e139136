"""What any model is fitted from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dayzero.base.arrays import Times
from dayzero.base.log import Log, Queries, Tokens
from dayzero.data.options import Kind
from dayzero.errors import InputError

VALIDATION_SHARE = 0.1


class LogSize(NamedTuple):
    events: int
    likes: int
    users: int
    span: int
    """From the first event to the last."""


class Vocabularies(NamedTuple):
    """How many tokens of each role have a row in the fitted vocabulary, the blank one included."""

    item: int
    user: int
    context: int


@dataclass(frozen=True)
class TrainingInputs:
    """The training log by row number, with the tokens of its users and items by row."""

    name: str
    """Names the log in messages."""
    log: Iterable[Log]
    """In parts that can be read again and again. Ratings are in order of user, and the rest in the order of folding."""
    shown: Iterable[Log]
    """The same events in order of time."""
    whole_log: Callable[[], Log]
    """Loads all of `log` at once, without contexts."""
    size: LogSize
    likes_only: bool
    weights: dict[int, float]
    """By its key: what each type of action is worth, where that is not 1."""
    vocabularies: Vocabularies
    items: Tokens
    item_slots: Sequence[Kind]
    """The kind of each of an item's token slots."""
    published: Times
    users: Tokens
    validate_from: int | None
    live_window: int
    """With likes only: how long an item stays live after its publication or last like."""
    asked: Queries | None
    """The pairs that will be asked about, for the rating models' contest rules."""

    def rows_before_validation(self, rows: int, older: int) -> int:
        """Where to split `rows` in order of time, of which `older` come before `validate_from` if that is given."""
        if self.validate_from is None:
            return int(rows * (1 - VALIDATION_SHARE))
        if not 0 < older < rows:
            raise InputError(f"--validate-from leaves no training rows {'after' if older else 'before'} it.")
        return older

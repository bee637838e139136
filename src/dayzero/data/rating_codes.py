"""Find values that stand for "not rated". A model would learn them as very low or very high ratings."""

import numpy as np

from dayzero.base.arrays import Array
from dayzero.data import rules
from dayzero.data.events import Events
from dayzero.data.options import DataOptions
from dayzero.data.roles import plain
from dayzero.data.rules import Rule
from dayzero.errors import InputError

_FEWEST_LEVELS = 4
_MOST_LEVELS = 101
_NINES = (9, 99, 999, 9999)
_SPIKE_ROWS = 20
_SPIKE_SHARE = 0.05
_SPIKE_RATIO = 2


def refuse_codes(events: Events, options: DataOptions) -> None:
    """A `keep` rule that names the value, such as rating>=0, affirms that it is a real rating."""
    table = events.rows.lazy().group_by("value").len().sort("value").collect()
    if len(table) < _FEWEST_LEVELS:
        return
    levels = table["value"].to_numpy()
    counts = table["len"].to_numpy().astype(np.int64)
    column = events.understood["rating"]
    affirmed = _named_values(options, column)
    if _lowest_is_code(levels, counts) and levels[0] not in affirmed:
        end = 0
    elif _stands_apart(levels[::-1]) and levels[-1] not in affirmed:
        end = -1
    else:
        return
    others = np.delete(levels, end)
    inside = "<" if end else ">"
    code = f"{levels[end]:g}"
    raise InputError(
        f'{events.name}: {column} {code} looks like a code for "not rated". It fills {counts[end]:,} of '
        f"{counts.sum():,} rows, and the others run from {others[0]:g} to {others[-1]:g}. "
        f"Leave them out with {rules.hint('--keep', f'{column}{inside}{code}')} "
        f"or, if it is a real rating, say so with {rules.hint('--keep', f'{column}{inside}={code}')}"
    )


def _named_values(options: DataOptions, column: str) -> Array:
    kept = [Rule.parse(text, "--keep") for text in options.keep]
    about_ratings = [rule for rule in kept if plain(rule.column) in ("rating", plain(column))]
    return np.array([number for rule in about_ratings for number in rule.numbers()], np.float32)


def _lowest_is_code(levels: Array, counts: Array) -> bool:
    if _stands_apart(levels) or (levels[0] == -1 and levels[1] > 0):
        return True
    is_spike = counts[0] >= max(_SPIKE_ROWS, _SPIKE_SHARE * counts.sum(), _SPIKE_RATIO * counts[1])
    only_falls = counts[2:].max() < 0.8 * counts[1]  # as counts of plays or visits do
    return bool(levels[0] in (0, -1) and levels[1] >= 0 and is_spike and not only_falls)


def _stands_apart(levels: Array) -> bool:
    """Whether the first level is farther from the rest than they are wide. A long tail of amounts does not count."""
    gaps = np.abs(np.diff(levels))
    if len(levels) > _MOST_LEVELS and abs(levels[0]) not in _NINES:
        return False
    return bool(gaps[0] >= gaps[1:].sum() and gaps[0] > 2 * gaps[1:].max())

"""Which past ratings made an item suit a user, or not. Effects are in points of the rating scale."""

from collections.abc import Callable

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.models.interface import Reason
from dayzero.models.similarity import directions

_NAMED = 3


def past_ratings(
    items: Rows,
    ratings: Floats,
    usual: Floats,
    vectors: Floats,
    predict: Callable[[Floats], Floats],
) -> list[Reason]:
    """An effect is how much lower the prediction would be, had the user given that one item its usual rating.

    Args:
        items: What the user has rated.
        ratings: How.
        usual: What a user with no taste of their own, but as generous, would have given each.
        vectors: The factors of `items`, and last of the item that is explained.
        predict: Its prediction for each row of ratings in place of the user's.
    """
    unit = directions(vectors)
    pull = np.abs(unit[:-1] @ unit[-1] * (ratings - usual))
    strongest = np.argsort(-pull, kind="stable")[:_NAMED]
    changed = np.tile(ratings, (len(strongest) + 1, 1))
    changed[np.arange(len(strongest)), strongest] = usual[strongest]
    *without, whole = predict(changed).tolist()
    return [
        Reason(f"this user gave {ratings[place]:g} to", int(items[place]), whole - prediction)
        for place, prediction in zip(strongest, without, strict=True)
    ]

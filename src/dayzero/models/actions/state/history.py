"""Lists of a user's past items: each item once, newest first, with 0 for an empty place."""

from dayzero.base.arrays import Array
from dayzero.base.kernels import step

_MOST_COUNTED = 2**16 - 1


@step
def place_of(history: Array, item: int) -> int:
    """Where the item stands, or -1."""
    for place in range(len(history)):
        if history[place].item == item:
            return place
        if not history[place].item:
            break
    return -1


@step
def length_of(history: Array) -> int:
    place = place_of(history, 0)
    return len(history) if place < 0 else place


@step
def move_to_front(history: Array, place: int, item: int, time: int, action_type: int) -> None:
    """Count an action on the item at `place`. With -1 the item is new, and the oldest makes way."""
    count = history[place].count if place >= 0 else 0
    leaving = place if place >= 0 else min(length_of(history), len(history) - 1)
    for moved in range(leaving, 0, -1):
        history[moved] = history[moved - 1]
    front = history[0]
    front.item = item
    front.time = time
    front.count = min(count + 1, _MOST_COUNTED)
    front.type = action_type


@step
def end_of_basket(history: Array, start: int, stop: int) -> int:
    """The place after the last item that shares its time with the one at `start`."""
    end = start + 1
    while end < stop and history[end].time == history[start].time:
        end += 1
    return end

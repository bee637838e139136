"""What each user has just been shown, so that any replica can give them the next page."""

from collections.abc import Sequence

from dayzero.base.units import MINUTE
from dayzero.store.database import Database

HELD_FOR = 30 * MINUTE


def held_back(database: Database, user: str, now: int) -> set[str]:
    """The items of the user's recent pages, and of any impression of theirs that still waits for its outcome."""
    recent = "SELECT item FROM dayzero_shown WHERE who = $1 AND time > $2"
    waiting = "SELECT item FROM dayzero_open WHERE who = $1"
    return {item for (item,) in database.query(f"{recent} UNION {waiting}", user, now - HELD_FOR)}


def claim(database: Database, user: str, items: Sequence[str], now: int) -> bool:
    """Within a transaction: hold a page's items back from now on. False if another request has shown one of them."""
    if not held_back(database, user, now).isdisjoint(items):
        return False
    database.query("DELETE FROM dayzero_shown WHERE time <= $1", now - HELD_FOR)
    database.insert("dayzero_shown", ("who", "item", "time"), [(user, item, now) for item in items])
    return True

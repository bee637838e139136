"""Counts and times as a reason states them."""

from dayzero.base.units import DAY, HOUR, MINUTE, SECOND

_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}


def counted(number: float, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if int(number) == 1 else 's'}"


def ago(elapsed: int) -> str:
    for unit, length in _UNITS.items():
        if elapsed >= length:
            return f"{counted(elapsed // length, unit)} ago"
    return "a moment ago"

"""Binary search, for kernels."""

from dayzero.base.arrays import Array
from dayzero.base.kernels import step


@step
def last_not_above(ordered: Array, value: int) -> int:
    """The last place whose entry is at most the value, or 0. It has no branch to mispredict."""
    low = 0
    span = len(ordered)
    while span > 1:
        half = span // 2
        low += half * (ordered[low + half] <= value)
        span -= half
    return low

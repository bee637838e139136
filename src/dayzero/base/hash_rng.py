"""Random numbers as pure functions of a seed, so that no result depends on threads or on restarts."""

import numpy as np

from dayzero.base.kernels import step


@step
def mixed(first: int, second: int | np.uint64) -> np.uint64:
    """64 well-mixed bits from two integers (the SplitMix64 finaliser)."""
    bits = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)


@step
def scramble(first: int, second: int) -> int:
    """32 of those bits."""
    return np.int64(mixed(first, second) >> np.uint64(32))  # type: ignore[return-value]


@step
def uniform(first: int, second: int) -> float:
    return scramble(first, second) / 2.0**32

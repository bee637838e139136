"""The visible biases of Koren's eqs. 19 to 21, before they have learned anything."""

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.models.ratings.rbm.units import BiasPair, VisibleBias
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.table import FREQUENCY_BINS, Bins, bincount, period_count

_SPECIFIC_SHRINKAGE = 5
"""Of the biases for days and frequencies, relative to that of the user's and the item's own."""


def level_sharing(levels: Floats, share: float) -> Floats:
    """A covariance over levels: part independent, part smooth, with a tilt from low ratings to high."""
    place = (levels - levels.mean()) / (np.ptp(levels) or 1)
    smooth = np.exp(-0.5 * np.square((place[:, None] - place) / 0.2))
    tilt = 8 * np.outer(place, place)
    return ((1 - share) * np.eye(len(levels)) + share * (smooth + tilt)).astype(np.float32)


def user_biases(user: Rows, users: int, day: Rows, levels: int, settings: RatingSettings) -> BiasPair:
    """b_u^k and b_ut^k of eq. 20."""
    is_used = settings.equation >= 20
    user_rate = settings.user_rate if is_used else 0.0
    day_rate = settings.day_rate if is_used else 0.0
    return BiasPair(
        overall=_zero_bias(user, users, levels, user_rate, settings),
        specific=_zero_bias(day, period_count(day), levels, day_rate, settings, _SPECIFIC_SHRINKAGE),
    )


def item_biases(item: Rows, items: int, frequency: Bins, levels: int, settings: RatingSettings) -> BiasPair:
    """b_i^k of eq. 19, and b_if^k of eq. 21."""
    frequency_rate = settings.frequency_rate if settings.equation >= 21 else 0.0
    slot = item * FREQUENCY_BINS + frequency
    slots = items * FREQUENCY_BINS
    return BiasPair(
        overall=_zero_bias(item, items, levels, settings.item_rate, settings),
        specific=_zero_bias(slot, slots, levels, frequency_rate, settings, _SPECIFIC_SHRINKAGE),
    )


def _zero_bias(
    slot: Rows, slots: int, levels: int, rate: float, settings: RatingSettings, shrinkage: float = 1
) -> VisibleBias:
    """Shrinkage acts as the precision of a Gaussian prior, whatever the number of ratings."""
    counts = np.maximum(bincount(slot, slots), 1)
    decay = (settings.decay + shrinkage * settings.bias_shrinkage / counts).astype(np.float32)
    rates: Array = rate / (1 + rate * decay)
    return VisibleBias(np.zeros((slots, levels), np.float32), slot, rates, decay)

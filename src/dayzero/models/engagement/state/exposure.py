"""Running means over the items that a user met. Which items reach someone says much, whatever the labels."""

from dayzero.base.arrays import Floats
from dayzero.base.kernels import step

FEATURES = ("exposure_bias", "exposure_popularity", "exposure_tokens", "exposure_age")
"""They are kept in this order too."""
_BIAS = FEATURES.index("exposure_bias")
_POPULARITY = FEATURES.index("exposure_popularity")
_TOKENS = FEATURES.index("exposure_tokens")
_AGE = FEATURES.index("exposure_age")
_RATE = 0.05


@step
def read(means: Floats, out: Floats) -> None:
    for feature in range(len(FEATURES)):
        out[feature] = means[feature]


@step
def update(means: Floats, events: int, bias: float, log_popularity: float, token_weight: float, age: float) -> None:
    """Meet one more item, after `events` others."""
    rate = max(_RATE, 1 / (events + 2))
    means[_BIAS] += rate * (bias - means[_BIAS])
    means[_POPULARITY] += rate * (log_popularity - means[_POPULARITY])
    means[_TOKENS] += rate * (token_weight - means[_TOKENS])
    means[_AGE] += rate * (age - means[_AGE])

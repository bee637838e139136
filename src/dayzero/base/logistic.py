"""The logistic function, for kernels."""

import math

from dayzero.base.kernels import step


@step
def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(min(-logit, 60.0)))

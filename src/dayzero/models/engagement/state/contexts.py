"""What a context does to the logit of any item, by weights that are fixed at `fit`.

The learners and the predictor both start from it. So an item is judged by its likes against what its contexts led
one to expect, and a skip at the foot of a page says less against it than one at the top.
"""

import numpy as np

from dayzero.base.arrays import Floats
from dayzero.base.kernels import kernel, step
from dayzero.base.log import Tokens

INTERCEPT = 0
"""Its place among the weights is the one that no token has."""


@step
def context_logit(weights: Floats, context: Tokens, row: int) -> float:
    """0 where there are no weights."""
    if not len(weights):
        return 0.0
    logit = np.float64(weights[INTERCEPT])
    for slot in range(context.index.shape[1]):
        token = context.index[row, slot]
        if token:
            logit += weights[token] * context.weight[row, slot]
    return logit


@kernel
def context_logits(weights: Floats, context: Tokens) -> Floats:
    logits = np.empty(len(context.index), np.float32)
    for row in range(len(logits)):
        logits[row] = context_logit(weights, context, row)
    return logits

"""What each context token does to the chance of a like, apart from which items and users it tends to meet.

This is a logistic regression with a weight for each token, item and user. Where good items are usually shown low,
only the few rows that break the habit tell position from quality, and an online learner is far too slow to hear them.
"""

from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, end_to_end
from dayzero.base.log import Log
from dayzero.models.engagement.state.contexts import INTERCEPT
from dayzero.models.inputs import TrainingInputs

_MOST_ROWS = 100_000
_FEWEST_ITEMS = 1000
_FEWEST_TOKEN_ROWS = 50  # a rarer token's weight would give away its own rows' labels
_TOKEN_VARIANCE = 1.0
_ITEM_VARIANCE = 2.0
_USER_VARIANCE = 1.0
_BIAS_VARIANCE = 100.0
_USUAL_CURVATURE = 0.2
_MOST_STEPS = 100


def fit_context_weights(inputs: TrainingInputs) -> Floats:
    """A weight for each row of the contexts' vocabulary, such that the mean logit of the contexts is 0.

    There are none for a log with no contexts, or with no skips to set its likes against.
    """
    vocabulary = inputs.vocabularies.context
    if vocabulary <= 1 or inputs.likes_only:
        return np.zeros(0, np.float32)
    from scipy import sparse

    log = _sample(inputs)
    index = log.context.index
    is_common = np.bincount(index.ravel(), minlength=vocabulary) >= _FEWEST_TOKEN_ROWS
    rows, slots = np.nonzero((index != 0) & is_common[index])
    shape = (len(log.value), vocabulary)
    tokens = sparse.csr_array((log.context.weight[rows, slots], (rows, index[rows, slots])), shape)

    groups = [
        (tokens, _TOKEN_VARIANCE),
        (_one_hot(log.item), _ITEM_VARIANCE),
        (_one_hot(log.user), _USER_VARIANCE),
        (_one_hot(np.zeros_like(log.user)), _BIAS_VARIANCE),
    ]
    design = sparse.hstack([columns for columns, _ in groups], format="csr")
    variances = np.concatenate([np.full(columns.shape[1], variance) for columns, variance in groups])
    weights = _logistic_regression(design, log.value, variances)[:vocabulary]
    weights[INTERCEPT] = -(tokens @ weights).mean()
    return weights.astype(np.float32)


def _sample(inputs: TrainingInputs) -> Log:
    """The latest rows of some of the items, as an item tells most when it is seen many times."""
    items = len(inputs.items.key)
    stride = max(min(inputs.size.events // _MOST_ROWS, items // _FEWEST_ITEMS), 1)
    sample: list[Log] = []
    for part in inputs.log:
        joined = end_to_end([*sample, part.take(part.item % stride == 0)])
        sample = [joined.take(slice(-_MOST_ROWS, None))]
    return sample[0]


def _one_hot(ids: Rows) -> Any:
    from scipy import sparse

    _, columns = np.unique(ids, return_inverse=True)
    return sparse.csr_array((np.ones(len(ids)), (np.arange(len(ids)), columns)))


def _logistic_regression(design: Any, labels: Floats, variances: Array) -> Array:
    """The most probable weights under normal priors with these variances."""
    from scipy import optimize, special

    # L-BFGS needs far fewer steps when the loss curves about as much along every axis.
    scale = 1 / np.sqrt(_USUAL_CURVATURE * design.power(2).sum(axis=0) + 1 / variances)

    def loss_and_gradient(scaled: Array) -> tuple[float, Array]:
        weights = scaled * scale
        logits = design @ weights
        loss = (np.logaddexp(0, logits) - labels * logits).sum() + (weights**2 / variances).sum() / 2
        gradient = (special.expit(logits) - labels) @ design + weights / variances
        return loss, gradient * scale

    found = optimize.minimize(
        loss_and_gradient,
        np.zeros(len(scale)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MOST_STEPS, "ftol": 1e-6},
    )
    return found.x * scale

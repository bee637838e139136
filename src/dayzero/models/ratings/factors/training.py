"""Run the sampler and keep a running mean, so that memory does not grow with the number of sweeps."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes

from dayzero.base.arrays import Array, Floats, each_array
from dayzero.models.ratings.factors.model import FactorModel
from dayzero.models.ratings.factors.ordinal import OrderedProbit
from dayzero.models.ratings.factors.sampler import GibbsSampler
from dayzero.models.ratings.member import RatingData, StepCounter
from dayzero.models.ratings.scale import standardise
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.threads import KernelThreads

_LONGEST_BURN_IN = 20


class _PosteriorMeans(NamedTuple):
    """What is averaged over the sweeps."""

    users: Floats
    items: Floats
    by_token: Floats
    by_count: Floats
    by_rated_item: Floats
    user_covariance: Array
    precision: Floats
    period_penalties: Floats


def fit_factors(data: RatingData, settings: RatingSettings, steps: StepCounter) -> FactorModel:
    data = data._replace(ratings=data.ratings.rated())
    mean, std, values = standardise(data.ratings.value)
    probit = OrderedProbit.of(data.scale) if settings.ordinal else None
    if probit:
        values = probit.score(data.ratings.value)
    sampler = GibbsSampler(data, values, settings.rank + 1, settings.seed, probit)
    means = _sample(sampler, settings, steps)

    noise_variance = np.where(sampler.users.is_rated, 1 / means.precision, 0).astype(np.float32)
    noise_variance[0] = 1 / means.precision[0]
    return FactorModel(
        mean=mean,
        std=std,
        probit=probit,
        users=means.users,
        items=means.items,
        by_token=means.by_token,
        by_count=means.by_count,
        by_rated_item=means.by_rated_item,
        prior_root=np.linalg.cholesky(means.user_covariance).astype(np.float32),
        item_is_rated=sampler.items.is_rated,
        noise_variance=noise_variance,
        period_penalties=means.period_penalties,
    )


def _sample(sampler: GibbsSampler, settings: RatingSettings, steps: StepCounter) -> _PosteriorMeans:
    burn_in = min(settings.sweeps // 5, _LONGEST_BURN_IN)
    means = each_array(np.zeros_like, _means_of_sweep(sampler, None))

    def changed() -> list[Array]:
        return [*sampler.arrays(), *means]

    with KernelThreads(settings.threads) as threads:
        for done in steps(settings.sweeps, (changed, sampler.random)):
            sampler.sweep(done, threads)
            averaged = done - burn_in
            if averaged >= 0:
                newest = _means_of_sweep(sampler, means.items if averaged else None)
                for running, new in zip(means, newest, strict=True):
                    running += (new - running) / (averaged + 1)
    return means


def _means_of_sweep(sampler: GibbsSampler, items_so_far: Floats | None) -> _PosteriorMeans:
    """Factors drift by rotation, so they are first turned to match the mean so far."""
    users = sampler.users
    items = sampler.items
    unrated_item = items.groups["count"].means[0]
    item_means = np.where(items.is_rated[:, None], items.means, unrated_item)
    token_means = items.groups["common token"].means + items.groups["rare token"].means
    rotation = np.eye(item_means.shape[1], dtype=np.float32)
    if items_so_far is not None:
        rotation[1:, 1:], _ = orthogonal_procrustes(item_means[:, 1:], items_so_far[:, 1:], check_finite=False)
    return _PosteriorMeans(
        users=users.means @ rotation,
        items=item_means @ rotation,
        by_token=token_means @ rotation,
        by_count=users.groups["count"].means @ rotation,
        by_rated_item=users.groups["rated set"].means @ rotation,
        user_covariance=rotation.T @ users.covariance.matrix @ rotation,
        precision=sampler.precision.copy(),
        period_penalties=sampler.period_penalties.astype(np.float32),
    )

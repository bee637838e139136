"""Which members each rating model trains."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dayzero.models.ratings.bias import ROUNDS, fit_bias
from dayzero.models.ratings.factors.training import fit_factors
from dayzero.models.ratings.member import EnsembleMember, RatingData, StepCounter
from dayzero.models.ratings.rbm.training import fit_rbms
from dayzero.models.ratings.settings import PAPER, RatingSettings

_FACTORS_WEIGHT = 8.0


class TrainingRun(NamedTuple):
    """One run of training, which may leave several snapshots as members."""

    names: list[str]
    steps: int
    fit: Callable[[RatingData, StepCounter], Sequence[EnsembleMember]]
    prior_weight: float = 1.0
    """Each member's weight in a blend before the probe is seen, relative to the others."""


class EnsemblePlan(NamedTuple):
    runs: list[TrainingRun]
    has_meta_features: bool = False


def _bias_run() -> TrainingRun:
    return TrainingRun(["bias"], ROUNDS, lambda data, steps: [fit_bias(data, steps)])


def _factors_run(name: str, settings: RatingSettings) -> TrainingRun:
    def fit(data: RatingData, steps: StepCounter) -> list[EnsembleMember]:
        return [fit_factors(data, settings, steps)]

    return TrainingRun([name], settings.sweeps, fit, _FACTORS_WEIGHT)


def _rbm_run(names: list[str], stops: list[int], settings: RatingSettings) -> TrainingRun:
    """A snapshot after each number of passes in `stops`."""
    return TrainingRun(names, max(stops), lambda data, steps: fit_rbms(data, settings, stops, steps))


def _bellkor(settings: RatingSettings) -> EnsemblePlan:
    """Koren's section VI.C. `hidden` stands for his 200 units and `passes` for his 90 passes."""

    def scaled_units(units: int) -> int:
        return math.ceil(units * settings.hidden / PAPER["hidden"])

    def run(number: int, equation: int, hidden: int, passes: list[int], day_units: int = 0) -> TrainingRun:
        chosen = settings.but(
            seed=settings.seed + number,
            side="user",
            equation=min(equation, 21),
            frequency_weights=equation >= 21,
            hidden=scaled_units(hidden),
            day_units=scaled_units(day_units),
        )
        units = f"{chosen.hidden} + {chosen.day_units}" if day_units else chosen.hidden
        stops = [math.ceil(count * settings.passes / PAPER["passes"]) for count in passes]
        names = [f"eq. {equation}, {units} units, {stop} passes" for stop in stops]
        snapshots = dict(zip(names, stops, strict=True))  # with few passes, some coincide
        return _rbm_run(list(snapshots), list(snapshots.values()), chosen)

    runs = [
        run(0, equation=20, hidden=200, passes=[52]),
        run(1, equation=20, hidden=400, passes=[62, 82, 100]),
        run(2, equation=21, hidden=200, passes=[90, 140]),
        run(3, equation=22, hidden=50, passes=[70], day_units=50),
    ]
    return EnsemblePlan(runs)


def _auto(settings: RatingSettings) -> EnsemblePlan:
    ordinal = settings.but(ordinal=True, rank=2 * settings.rank + 1, seed=settings.seed + 1)
    runs = [
        _factors_run("factors", settings),
        _factors_run("ordinal factors", ordinal),
        _rbm_run(["rbm"], [settings.passes], settings.but(side="user")),
        _rbm_run(["item rbm"], [settings.passes], settings.but(side="item", day_units=0)),
        _bias_run(),
    ]
    return EnsemblePlan(runs, has_meta_features=True)


PLANS: dict[str, Callable[[RatingSettings], EnsemblePlan]] = {
    "auto": _auto,
    "rbm": lambda settings: EnsemblePlan([_rbm_run(["rbm"], [settings.passes], settings)]),
    "bellkor": _bellkor,
    "factors": lambda settings: EnsemblePlan([_factors_run("factors", settings)]),
    "bias": lambda settings: EnsemblePlan([_bias_run()]),
}

"""Which members each model name trains."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from dayzero.models.ratings.bias import ROUNDS, fit_baseline
from dayzero.models.ratings.factors.member import fit_factors
from dayzero.models.ratings.member import Member, Steps, Training
from dayzero.models.ratings.rbm.member import fit_machines
from dayzero.models.ratings.settings import RatingSettings


class Run(NamedTuple):
    """One run of training, which may leave several snapshots."""

    names: list[str]
    steps: int
    fit: Callable[[Training, Steps], Iterable[Member]]
    weight: float = 1.0
    """Each snapshot's weight in a blend before the probe is seen, relative to the others."""


def plan(name: str, settings: RatingSettings) -> list[Run]:
    return {
        "bias": [_bias()],
        "factors": [_factors("factors", settings)],
        "rbm": [_machines(settings, {"rbm": settings.passes})],
        "bellkor": _bellkor(settings),
        "auto": _auto(settings),
    }[name]


def _bias() -> Run:
    return Run(["bias"], ROUNDS, lambda training, steps: [fit_baseline(training, steps)])


def _factors(name: str, settings: RatingSettings) -> Run:
    return Run([name], settings.sweeps, lambda training, steps: [fit_factors(training, settings, steps)], 8)


def _machines(settings: RatingSettings, snapshots: dict[str, int]) -> Run:
    stops = list(snapshots.values())
    return Run(list(snapshots), max(stops), lambda training, steps: fit_machines(training, settings, stops, steps))


def _bellkor(settings: RatingSettings) -> list[Run]:
    """Koren's section VI.C. `hidden` stands for his 200 units and `passes` for his 90 passes."""

    def run(seed: int, equation: int, hidden: int, passes: list[int], day_units: int = 0) -> Run:
        chosen = settings.but(
            seed=settings.seed + seed,
            side="user",
            equation=min(equation, 21),
            frequency_weights=equation >= 21,
            hidden=-(-hidden * settings.hidden // 200),
            day_units=-(-day_units * settings.hidden // 200),
        )
        units = f"{chosen.hidden} + {chosen.day_units}" if day_units else chosen.hidden
        stops = [-(-count * settings.passes // 90) for count in passes]
        names = [f"eq. {equation}, {units} units, {stop} passes" for stop in stops]
        return _machines(chosen, dict(zip(names, stops, strict=True)))

    return [
        run(0, 20, 200, [52]),
        run(1, 20, 400, [62, 82, 100]),
        run(2, 21, 200, [90, 140]),
        run(3, 22, 50, [70], day_units=50),
    ]


def _auto(settings: RatingSettings) -> list[Run]:
    return [
        _factors("factors", settings),
        _factors("ordinal factors", settings.but(ordinal=True, rank=2 * settings.rank + 1, seed=settings.seed + 1)),
        _machines(settings.but(side="user"), {"rbm": settings.passes}),
        _machines(settings.but(side="item", day_units=0), {"item rbm": settings.passes}),
        _bias(),
    ]

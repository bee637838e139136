"""Speed beside the peers, one thread each: training, the whole pipeline, ranking and observing."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import polars as pl

import dayzero as dz
from benchmarks.common import cpu_seconds, median_seconds, print_table
from benchmarks.feeds import product
from benchmarks.feeds.tasks import Task
from dayzero.models.engagement import fitting
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.training.problem import problem_of
from dayzero.models.engagement.training.replay import TrainingReplay
from dayzero.models.neural.loop import TrainingLoop
from dayzero.models.specs import find_spec
from dayzero.runtime.job import Job
from dayzero.training.prepared import PreparedData

CANDIDATES = 500
CALLS = 500
BATCH = 1000


class Figure(NamedTuple):
    what: str
    unit: str
    value: float

    def __str__(self) -> str:
        return f"{self.value:,.0f} {self.unit}" if self.unit == "rows/s" else f"{self.value:.3g} {self.unit}"

    def times_faster_than(self, other: "Figure") -> float:
        return self.value / other.value if self.unit == "rows/s" else other.value / self.value


def training_rate(task: Task, model: str) -> float:
    """Rows for each CPU second of one whole epoch, with shuffling and batch assembly."""
    job = Job(device="cpu")
    inputs = PreparedData(product.test_split(task).known, task.validate_from).inputs()
    config, state = fitting.start(find_spec("impressions", model).architecture, EngagementSettings(), inputs)
    data = TrainingReplay(config, inputs, state, job).in_memory()
    loop = TrainingLoop(partial(problem_of, config, data), job)
    epoch = loop.batches.epochs(0, loop.batches.steps_per_epoch)
    return data.older_rows / cpu_seconds(lambda: [loop.trainer.step(batch) for batch in epoch])


def rank_milliseconds(task: Task, rank: Callable[[str, list[str]], object]) -> float:
    """A different user and other candidates each time, in strings made just before the call, as a server's are."""
    users = task.events[: task.test_start]["user"].sample(CALLS, seed=0)
    items = task.items["item"]
    size = min(CANDIDATES, len(items))
    requests = ((user, items.sample(size, seed=seed).to_list()) for seed, user in enumerate(users))
    return 1e3 * median_seconds(rank, requests)


def observe_rate(task: Task, observe: Callable[[pl.DataFrame], object]) -> float:
    batches = [(batch,) for batch in itertools.islice(task.test.iter_slices(BATCH), 50)]
    return BATCH / median_seconds(observe, batches)


def ours(task: Task) -> dict[str, Figure]:
    def fit(model: str) -> dz.Recommender:
        return dz.fit(**product.arguments(task), model=model, until=task.test_from)

    pipeline = cpu_seconds(lambda: fit("auto").predict(task.test, events=task.test))
    auto = fit("auto")
    return {
        "train nlba": Figure("Training `nlba`", "rows/s", training_rate(task, "nlba")),
        "train auto": Figure("Training `auto`", "rows/s", training_rate(task, "auto")),
        "pipeline": Figure("Tables to test predictions", "s", pipeline),
        "rank auto": Figure(f"Rank {CANDIDATES} with `auto`", "ms", rank_milliseconds(task, auto.rank)),
        "rank lwa": Figure(f"Rank {CANDIDATES} with `lwa`", "ms", rank_milliseconds(task, fit("lwa").rank)),
        "observe": Figure(f"Observe in batches of {BATCH:,}", "rows/s", observe_rate(task, auto.observe)),
    }


def peers(task: Task) -> Iterator[tuple[str, str, float]]:
    """The key of the figure of ours that each is set against, the peer's name, and its value."""
    from benchmarks.feeds.peers import din, lightfm, trees, vowpal

    rows, seconds = din.epoch(task)
    yield "train nlba", "DIN", rows / seconds
    yield "train auto", "DIN", rows / seconds
    yield "pipeline", "LightGBM", cpu_seconds(lambda: trees.predict(task))

    learner = vowpal.Learner(task, "-l 0.5")
    learner.observe(task.events[: task.test_start])
    yield "rank auto", "Vowpal Wabbit", rank_milliseconds(task, learner.rank)
    by_predict, by_hand = lightfm.rankers(task)
    yield "rank lwa", "`LightFM.predict`", rank_milliseconds(task, by_predict)
    yield "rank lwa", "NumPy on LightFM's summed vectors", rank_milliseconds(task, by_hand)
    yield "observe", "Vowpal Wabbit", observe_rate(task, learner.observe)


def run(tasks: list[Task], with_peers: bool) -> None:
    warm_up = dz.simulate(2000)  # so that no side's figure includes compiling
    dz.fit(warm_up.events, items=warm_up.items, epochs=0.1)
    for task in tasks:
        figures = ours(task)
        if not with_peers:
            print_table(task.name, ["", "dayzero"], [[figure.what, figure] for figure in figures.values()])
            continue
        rows = []
        for key, peer, value in peers(task):
            own = figures[key]
            theirs = own._replace(value=value)
            rows.append([f"{own.what}, against {peer}", own, theirs, f"{own.times_faster_than(theirs):.2f}x"])
        print_table(task.name, ["", "dayzero", "Peer", "Speed-up"], rows)


if __name__ == "__main__":
    run(*product.chosen_comparison(__doc__, ["unvotes", "kuairand"]))

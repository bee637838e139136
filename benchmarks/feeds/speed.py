"""Speed beside the peers, one thread each: training, the whole pipeline, ranking and observing."""

import itertools
from collections.abc import Iterator

import dayzero as dz
from benchmarks.common import cpu_seconds, median_seconds, print_table
from benchmarks.feeds import product
from benchmarks.feeds.peers import din, lightfm, trees, vowpal
from benchmarks.feeds.tasks import Task
from dayzero.models.engagement import examples, fitting, replay
from dayzero.models.engagement.fitting import network_config
from dayzero.models.engagement.network.training import Course
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.runtime.job import Job
from dayzero.training.prepared import PreparedData

CANDIDATES, CALLS, BATCH = 500, 500, 1000


def training_rate(task: Task, model: str) -> float:
    """Rows for each CPU second of one whole epoch, with shuffling and batch assembly."""
    inputs = PreparedData(product.test_split(task).known, task.validate_from).inputs()
    design = network_config(model, EngagementSettings(**{}), inputs)
    lessons, job = examples.choose_examples(design, inputs), Job(device="cpu")
    course = Course(design, replay.in_memory(inputs, fitting.empty_state(design, inputs), lessons, job), job)
    epoch = course.schedule.epochs(0, course.schedule.per_epoch)
    return lessons.older / cpu_seconds(lambda: [course.trainer.step(batch) for batch in epoch])


def requests(task: Task) -> Iterator[tuple[str, list[str]]]:
    """A different user and other candidates each time, in strings made just before the call, as a server's are."""
    users = task.events[: task.test_start]["user"].sample(CALLS, seed=0)
    return ((user, task.items["item"].sample(CANDIDATES, seed=n).to_list()) for n, user in enumerate(users))


def measure(task: Task) -> Iterator[tuple[str, str, float, float]]:
    """What is compared, the unit, dayzero's figure and the peer's."""
    rows, seconds = din.epoch(task)
    for model in ("nlba", "auto"):
        yield f"Training `{model}`, against DIN", "rows/s", training_rate(task, model), rows / seconds

    def fit(model: str) -> dz.Recommender:
        return dz.fit(**product.arguments(task), model=model, until=task.test_from)

    ours = cpu_seconds(lambda: fit("auto").predict(task.test, events=task.test))
    yield "Tables to test predictions, against LightGBM", "s", ours, cpu_seconds(lambda: trees.predict(task))

    auto, lwa, learner = fit("auto"), fit("lwa"), vowpal.Learner(task, "-l 0.5")
    learner.observe(task.events[: task.test_start])
    by_predict, by_hand = lightfm.rankers(task)
    for what, *pair in (
        ("`auto`, against Vowpal Wabbit", auto.rank, learner.rank),
        ("`lwa`, against `LightFM.predict`", lwa.rank, by_predict),
        ("`lwa`, against NumPy on LightFM's summed vectors", lwa.rank, by_hand),
    ):
        yield f"Rank {CANDIDATES} with {what}", "ms", *(1e3 * median_seconds(rank, requests(task)) for rank in pair)

    batches = [(batch,) for batch in itertools.islice(task.test.iter_slices(BATCH), 50)]
    rates = (BATCH / median_seconds(each.observe, batches) for each in (auto, learner))
    yield f"Observe in batches of {BATCH:,}, against Vowpal Wabbit", "rows/s", *rates


def run(tasks: list[Task]) -> None:
    warm_up = dz.simulate(2000)  # so that no side's figure includes compiling
    dz.fit(warm_up.events, items=warm_up.items, epochs=0.1)
    for task in tasks:
        rows = []
        for what, unit, ours, theirs in measure(task):
            shown = (f"{each:,.0f} {unit}" if unit == "rows/s" else f"{each:.3g} {unit}" for each in (ours, theirs))
            rows.append([what, *shown, f"{ours / theirs if unit == 'rows/s' else theirs / ours:.2f}x"])
        print_table(task.name, ["", "dayzero", "Peer", "Speed-up"], rows)


if __name__ == "__main__":
    run(product.chosen_tasks(__doc__, ["unvotes", "kuairand"]))

"""Test RMSE of every variant in Koren's section VI: python -m benchmarks.ratings.variants DATA"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from benchmarks.ratings.tasks import TASKS, Task, load
from dayzero.models.ratings.fitting import rating_data
from dayzero.models.ratings.history import RatingHistory
from dayzero.models.ratings.plans import PLANS
from dayzero.models.ratings.settings import RatingSettings

VARIANTS = {
    "Eq. 19 without D": ("rbm", {"equation": 19, "conditional": False}),
    "Eq. 19": ("rbm", {"equation": 19}),
    "Eq. 20": ("rbm", {"equation": 20}),
    "Eq. 21 (`rbm`)": ("rbm", {}),
    "Eq. 21 with C": ("rbm", {"frequency_weights": True}),
    "Eq. 22, 16 day units": ("rbm", {"day_units": 16}),
    "Eq. 21, item side": ("rbm", {"side": "item"}),
    "Eq. 21, contest rules": ("rbm", {"contest": True}),
    "Eq. 21, paper preset": ("rbm", {"preset": "paper"}),
    "`bellkor`": ("bellkor", {}),
    "`bias`": ("bias", {}),
    "`factors`": ("factors", {}),
    "`auto`": ("auto", {}),
}
NETFLIX = (
    "0.8951 (200, 52)",
    "0.8942 (400, 62)",
    "0.8944 (400, 82)",
    "0.8952 (400, 100)",
    "0.8928 (200, 90)",
    "0.8949 (200, 140)",
    "not given (50 + 50, 70)",
)
"""The quiz RMSE, units and passes that the report gives for each member of its blend."""


def bellkor_members(task: Task) -> Iterator[tuple[str, str]]:
    data = rating_data(task.inputs(), contest=False)
    history = RatingHistory.of(data.ratings, contest=False)
    history.resize(task.users)
    settings = RatingSettings().sized(len(task.train.value))
    for run in PLANS["bellkor"](settings).runs:
        for name, member in zip(run.names, run.fit(data, lambda total, _: range(total)), strict=True):
            predictions = np.empty_like(task.test.value)
            for places, requests in history.requests_in_parts(task.test.queries(), task.tokens):
                request = np.arange(len(places), dtype=np.int32)
                predictions[places] = member.fold_in(requests).predict(request, task.test.item[places])
            yield name, f"{task.rmse(predictions):.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ratings/ and feeds/")
    folder = parser.parse_args().data
    tasks = [load(folder, name) for name in TASKS]
    print_table(
        "Test RMSE",
        ["Variant", *TASKS],
        (
            [label, *(f"{task.rmse(task.fit(name, **settings).score(task.test.queries())):.4f}" for task in tasks)]
            for label, (name, settings) in VARIANTS.items()
        ),
    )
    print_table(
        "The blend of the report",
        ["Member of `bellkor`", *TASKS, "Netflix quiz (units, passes)"],
        (
            [members[0][0], *(rmse for _, rmse in members), netflix]
            for netflix, *members in zip(NETFLIX, *map(bellkor_members, tasks), strict=True)
        ),
    )


if __name__ == "__main__":
    main()

"""Vowpal Wabbit: online logistic regression that keeps learning through the test period.

It learns on one core, so `threads` is accepted only to match the other peers.
"""

from collections.abc import Iterable
from datetime import timedelta

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from vowpalwabbit import Workspace

from benchmarks.feeds.peers import features
from benchmarks.feeds.tasks import Task

# Namespaces: u user, p user's attributes, c context, i item, f item's attributes, w item's words.
COMMON = "--quiet --loss_function logistic --link logistic -b 23 -q uf -q uw -q pf -q cf -q cu"
# Each setting's options, and the value of the id features. Without --normalized it scales their step size.
SETTINGS = {
    "-l 0.5": 1,
    "-l 1.5": 1,
    "--adaptive --invariant -l 0.15": 2,
    "--adaptive --invariant -l 0.15 --lrq ui4": 1,
}
RESERVED = r"[\s:|]"


def _namespace(name: str, tokens: pl.Series, value: float | None = None) -> pl.Series:
    """One namespace of each row's example, or nothing if it is empty. With no `value` it has unit length."""
    text = tokens.list.eval(pl.element().str.replace_all(RESERVED, "_")).list.join(" ")
    scale = (tokens.list.len() ** -0.5).round(3).cast(pl.String) if value is None else str(value)
    return (f"|{name}:" + scale + " " + text.replace("", None) + " ").fill_null("")


def _alone(values: pl.Series) -> pl.Series:
    return pl.select(pl.concat_list(values)).to_series()


class Learner:
    """One model, with the text of each user's and item's features prepared beforehand."""

    def __init__(self, task: Task, setting: str) -> None:
        self.task, self.setting = task, setting
        self.model = Workspace(f"{COMMON} {setting}")
        self.learned = 0  # rows of the task's log
        users, items = (features.side_table(task, key)[0] for key in ("user", "item"))
        user_text = _namespace("u", _alone(users["user"]), SETTINGS[setting])
        user_text += _namespace("p", features.attributes(users))
        item_text = _namespace("i", _alone(items["item"]), SETTINGS[setting])
        item_text += _namespace("f", features.attributes(items), 1) + _namespace("w", features.words(items))
        self.users = dict(zip(users["user"], user_text, strict=True))
        self.items = dict(zip(items["item"], item_text, strict=True))

    def _examples(self, events: pl.DataFrame) -> list[str]:
        context = [""] * len(events)
        if self.task.context:
            values = (f"{name}=" + pl.col(name).cast(pl.String) for name in self.task.context)
            context = _namespace("c", events.select(pl.concat_list(values)).to_series(), 1).to_list()
        rows = zip(events["user"].to_list(), events["item"].to_list(), context, strict=True)
        return [self.users[user] + self.items[item] + rest for user, item, rest in rows]

    def _learn(self, examples: Iterable[str], labels: Iterable[int]) -> None:
        for example, label in zip(examples, labels, strict=True):
            self.model.learn(("1 " if label else "-1 ") + example)

    def observe(self, events: pl.DataFrame) -> None:
        """Learn from raw events: user, item, label and the task's context."""
        self._learn(self._examples(events), events["label"].to_list())

    def replay(self, start: int, stop: int, delay: timedelta) -> np.ndarray:
        """Predict these rows of the log, each after learning the labels that arrived strictly before it."""
        events = self.task.events[self.learned : stop]
        examples, labels, first = self._examples(events), events["label"].to_list(), self.learned
        arrived = (events["time"] + delay).search_sorted(events["time"], side="left").to_list()
        predictions, done = [], 0
        for row in range(start - first, stop - first):
            self._learn(examples[done : arrived[row]], labels[done : arrived[row]])
            done = arrived[row]
            predictions.append(self.model.predict(examples[row]))
        self.learned += done
        return np.array(predictions)

    def rank(self, user_id: str, item_ids: list[str]) -> tuple[list[str], np.ndarray]:
        """The ids and their probabilities, best first."""
        user, items, predict = self.users[user_id], self.items, self.model.predict
        return features.best_first(item_ids, np.array([predict(user + items[item]) for item in item_ids]))


def tuned(task: Task, delay: timedelta = timedelta(0)) -> tuple[Learner, float]:
    """The learner with the best validation AUROC, trained up to the test period, and that AUROC."""

    def trial(setting: str) -> tuple[Learner, float]:
        learner = Learner(task, setting)
        predictions = learner.replay(task.validate_start, task.test_start, delay)
        return learner, roc_auc_score(task.validation["label"], predictions)

    return max(map(trial, SETTINGS), key=lambda result: result[1])


def predict(task: Task, delay: timedelta = timedelta(0), threads: int = 1) -> np.ndarray:
    """Test predictions in file order, with labels arriving `delay` after their events."""
    return tuned(task, delay)[0].replay(task.test_start, len(task.events), delay)

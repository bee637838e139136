"""Any sequence of operations leaves State agreeing with a plain list of what happened."""

import itertools
import os
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import polars as pl
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import dayzero as dz
from tests.live.store.support import ago, events_by_item, like, offered, wait_for_lapses

USERS = ["ana", "bo"]
users = st.sampled_from(USERS)
RUNS = int(os.environ.get("DAYZERO_SEQUENCES", 3))


@dataclass(eq=False)
class Event:
    user: str
    item: str
    label: int
    time: datetime
    in_files: bool
    in_store: bool
    forgotten: bool = False


@dataclass
class Model:
    path: object
    learned: set[Event]


class Site(RuleBasedStateMachine):
    """Each life of a user has items of its own, as items' totals keep a forgotten user's share."""

    def __init__(self, store, refit):
        super().__init__()
        self.store = store
        self.refit = refit
        self.numbers = itertools.count()
        self.lives = Counter()
        self.deleted = set()
        self.events = [Event("old", f"old-{n % 5}", n % 2, ago(days=40 - n), True, False) for n in range(40)]
        self.models = []
        self.fit("files")
        self.serving = self.models[0]
        self.rec = self.load()

    def load(self):
        return dz.load(self.serving.path, store=self.store, label_window="0s")

    def files(self):
        rows = [like(each.user, each.item, label=each.label, time=each.time) for each in self.events if each.in_files]
        return pl.DataFrame(rows)

    def item(self, user, name):
        return f"{user}-{self.lives[user]}-{name}"

    @rule(user=users, name=st.sampled_from("ab"), label=st.integers(0, 1), logged=st.booleans(), twice=st.booleans())
    def record(self, user, name, label, logged, twice):
        item = self.item(user, name)
        row = like(user, item, label=label, id=next(self.numbers))
        for _ in range(1 + twice):
            self.rec.record(row)
        self.events.append(Event(user, item, label, ago(), logged, True))

    @rule(user=users, outcome=st.sampled_from(["like", "early like", "late like", "skip"]), logged=st.booleans())
    def show(self, user, outcome, logged):
        item = self.item(user, next(self.numbers))
        if outcome == "early like":
            self.rec.record(like(user, item))
        self.rec.show({"user": user, "item": item})
        if outcome == "like":
            self.rec.record(like(user, item))
        wait_for_lapses(self.store, self.rec)
        if outcome == "late like":
            self.rec.record(like(user, item))
        self.events.append(Event(user, item, int(outcome != "skip"), ago(), logged, True))

    @rule(user=users)
    def log_only_to_files(self, user):
        self.events.append(Event(user, self.item(user, next(self.numbers)), 1, ago(), True, False))

    @rule()
    def import_files(self):
        dz.import_log(self.files(), store=self.store, funnel=False)
        for event in self.events:
            event.in_store |= event.in_files
        self.rec.sync()

    @rule(source=st.sampled_from(["files", "store", "both"]))
    def fit(self, source):
        files = None if source == "store" else self.files()
        store = None if source == "files" else self.store
        try:
            path = self.refit(files, store=store, funnel=False)
        except dz.InputError as error:
            assert "lacks the history" in str(error)  # noqa: PT017
            assert not all(event.in_store for event in self.events)
            return
        learned = {each for each in self.events if (each.in_files and files is not None) or (each.in_store and store)}
        self.models.append(Model(path, learned))

    @rule(source=st.sampled_from(["files", "store", "both"]))
    def fit_and_swap(self, source):
        self.fit(source)
        self.swap_to(self.models[-1])

    @precondition(lambda self: len(self.models) > 1)
    @rule(data=st.data())
    def swap_or_roll_back(self, data):
        self.swap_to(self.models[data.draw(st.integers(0, len(self.models) - 1))])

    def swap_to(self, model):
        old = self.rec
        self.serving = model
        self.rec = self.load()
        old.close(snapshot=False)

    @rule(snapshot=st.booleans())
    def restart(self, snapshot):
        self.rec.close(snapshot)
        self.rec = self.load()

    @rule(user=users)
    def forget(self, user):
        self.rec.forget(user)
        self.lives[user] += 1
        for event in self.events:
            event.forgotten |= event.user == user

    @rule(user=users, name=st.sampled_from("ab"))
    def delete(self, user, name):
        self.deleted.add(self.item(user, name))
        self.rec.remove_items([self.item(user, name)])

    @invariant()
    def state_is_what_happened(self):
        remembered = [event for event in self.events if not event.forgotten]
        held = [event for event in remembered if event.in_store or event in self.serving.learned]
        counts = Counter(events_by_item(self.rec))
        expected = Counter(event.item for event in held)
        assert {each.item: counts[each.item] for each in remembered} == {
            each.item: expected[each.item] for each in remembered
        }
        on_offer = offered(self.rec)
        assert on_offer >= set(expected) - self.deleted
        assert not on_offer & self.deleted
        for user in USERS:
            seen = {event.item for event in held if event.user == user}
            assert on_offer - offered(self.rec, user) == seen - self.deleted
            assert self.rec.knows(user) == bool(seen)

    def teardown(self):
        self.rec.close(snapshot=False)


def test_each_event_is_in_state_once(store, request, refit, tmp_path):
    numbers = itertools.count()

    def new_site():
        if store.startswith("postgresql:"):
            return Site(request.getfixturevalue("postgres").new_database(), refit)
        return Site(str(tmp_path / f"{next(numbers)}.db"), refit)

    chosen = settings(
        max_examples=RUNS,
        stateful_step_count=30,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(new_site, settings=chosen)

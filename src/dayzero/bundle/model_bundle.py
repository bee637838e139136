"""A model and its catalogue, kept in step. It takes checked tables, and has no lock of its own."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Arrays, Floats, Metadata, Packed, Rows, Times, end_to_end, prefixed, under
from dayzero.base.kernels import kernel
from dayzero.base.log import Log, NamedLog, Queries, Query, Tokens
from dayzero.base.settings import microseconds
from dayzero.base.tasks import TASKS, LogKind, Task, TaskRules, log_kind
from dayzero.base.units import NEVER
from dayzero.bundle.learned import LearnedEvents
from dayzero.catalogue.catalogue import Catalogue
from dayzero.data import spool
from dayzero.data.dataset import Origin
from dayzero.data.entities import EncodedEntities, EntityRole, read_entities
from dayzero.data.events import Events, context_table, read_events, type_keys
from dayzero.data.features import Features
from dayzero.data.options import DataOptions
from dayzero.data.plain_rows import PlainEvents, PlainReader
from dayzero.data.tables import Source, Table
from dayzero.data.times import as_datetime, clock
from dayzero.models.interface import Model
from dayzero.models.replay import Backlog
from dayzero.models.specs import ModelSpec, saved_spec
from dayzero.ranking import lists
from dayzero.ranking.rules import ListRules


@dataclass
class ModelBundle:
    task: Task
    spec: ModelSpec
    model: Model
    catalogue: Catalogue
    newest: int
    """When the newest folded event was known. A label delay can put that in the future."""
    summary: dict[str, Any]
    """What the model was fitted on."""
    present: int
    """The latest moment at which something is known to have happened. A label delay does not move it."""
    learned: LearnedEvents = field(default_factory=LearnedEvents.none)
    version: str = ""
    store: str | None = None
    """The id of the store that the state came from, if any."""
    position: int = 0
    """The last of that store's records that has been folded."""
    stamp: int | None = None
    """That record's stamp, which tells it from one that took its number after a restore."""

    def __post_init__(self) -> None:
        self._plain = PlainReader(self.task, self.options, self.catalogue.features)
        self._label_delay = microseconds(self.options.label_delay)

    @property
    def options(self) -> DataOptions:
        return self.catalogue.options

    @property
    def rules(self) -> TaskRules:
        return TASKS[self.task]

    @property
    def kind(self) -> LogKind:
        return log_kind(self.task, self.options.likes_only)

    @property
    def has_times(self) -> bool:
        """Whether the training log gave times."""
        return "time" in self.summary["columns"]

    @property
    def keeps_time(self) -> bool:
        """False for ratings that were fitted without times, which have only seen the moment 0."""
        return self.has_times or self.rules.is_timeline

    def features(self, role: str) -> Features:
        return self.catalogue.features[role]

    def now(self) -> int:
        """The default moment of a query."""
        return self.present + 1 if self.keeps_time else 0

    def arrival_time(self) -> int:
        """The time of an event or an item that comes without one."""
        return max(clock(), self.present + 1) if self.keeps_time else self.newest + 1

    def horizon(self) -> int:
        """The last moment that cannot be asked about, because State holds what was learned since."""
        if not self.rules.is_timeline:
            return NEVER
        return self.present if self.newest > clock() else self.newest

    def note_learned(self, trained: spool.AnyFrame, folded: Events | None = None) -> None:
        """After training on a log whose users and items are row numbers, and then folding some more events."""
        numbered = map(self._numbered, folded.parts() if folded else ())
        self.learned = LearnedEvents.of(itertools.chain(spool.parts(trained), numbered))

    def _numbered(self, events: Events) -> pl.DataFrame:
        user, item = self.rows_of(events)
        return events.frame.with_columns(user=user, item=item)

    def rows_of(self, events: Events) -> tuple[Rows, Rows]:
        """The row of each event's user and item, or 0."""
        frame = events.frame
        return self.catalogue.users.find(frame["user"].to_list()), self.catalogue.items.find(frame["item"].to_list())

    def has_seen(self, user: Rows, item: Rows) -> Array:
        """Whether State has any event of each of these pairs."""
        seen = np.zeros(len(user), bool)
        order = np.argsort(user)
        for places in filter(len, np.split(order, np.flatnonzero(np.diff(user[order])) + 1)):
            seen[places] = self.catalogue.seen.among(int(user[places[0]]), item[places])
        return seen & (item != 0)

    def note_origin(self, origin: Origin) -> None:
        """Take on what a store says about the items, and the record at which to go on following it."""
        rows = self.catalogue.items.find(list(origin.born))
        born = np.array(list(origin.born.values()), np.int64)
        self.catalogue.item_metadata.born[rows[rows != 0]] = born[rows != 0]
        self.remove(origin.removed)
        self.store = origin.store
        self.position = origin.position
        self.stamp = origin.stamp

    def meet_store(self, store: str) -> None:
        """Follow a store from its first record. The digest will tell which of its events were learned elsewhere."""
        users = np.arange(len(self.catalogue.users), dtype=np.int32)
        self.learned.meet_store(self.newest, self.model.last_active(users))
        self.store = store
        self.position = 0
        self.stamp = None

    def read_events(
        self, table: Table, now: int | None = None, latest: int | None = None, drop_guests: bool = False
    ) -> Events:
        """Check new events, so that folding them cannot fail half way."""
        now = self.arrival_time() if now is None else now
        events = read_events(table, self.task, now, latest=latest, drop_guests=drop_guests)
        if (bad := self.model.check(events.frame["value"].to_numpy())) is not None:
            wrong = table.numbers == events.frame["row"][bad]
            table.refuse(events.understood["rating"], wrong, "is outside the scale that the model was fitted on.")
        return events

    def read_plain_events(self, source: Source, now: int, latest: int | None = None) -> PlainEvents | None:
        """The same at far less cost, for rows that are plain and sound. None for any other source."""
        events = self._plain.events(source, now, latest)
        return events if events and self.model.check(events.value) is None else None

    def named_log(self, events: PlainEvents) -> NamedLog:
        context = self.features("context").tokens(events.context, len(events.user))
        types = type_keys(events.type)
        return NamedLog(events.user, events.item, events.time, events.known_at, events.value, context, types)

    def read_entities(self, source: Source, role: EntityRole) -> EncodedEntities:
        plain = self._plain.entity(source, role)
        return plain or read_entities(source, role, self.options).encoded(self.features(role))

    def check_contexts(self, events: Events) -> None:
        """Refuse a context that the model cannot read."""
        self.features("context").read(context_table(events.frame, events.name, self.options))

    def reserve(self, users: Sequence[str], items: Sequence[str], events: int = 0) -> None:
        """Make room for these ids and this many events. Large tables take long to grow, so queries may go on."""
        catalogue = self.catalogue
        new_users = len(set(catalogue.users.unknown(users)))
        new_items = len(set(catalogue.items.unknown(items)))
        self.model.resize(len(catalogue.users) + new_users, len(catalogue.items) + new_items)
        catalogue.reserve(new_users, new_items, events)

    def add(self, role: str, entities: EncodedEntities, now: int | Times) -> None:
        """`now` is when undated items count as added."""
        catalogue = self.catalogue
        if role == "user":
            rows, _ = catalogue.users.add(entities.ids)
            self._resize()
            self.model.set_users(rows, entities.tokens)
        else:
            rows = catalogue.item_rows(entities.ids)
            self._resize()
            self.model.set_items(rows, entities.tokens, entities.published)
            catalogue.item_metadata.describe(rows, entities.published, entities.cells, self.features(role), now)

    def remove(self, items: list[str]) -> int:
        """Returns how many were live."""
        return self.catalogue.remove(items, self.model.release)

    def forget(self, user: str, until: int | None = None) -> None:
        """Erase a user. With `until`, what the training log holds from after that moment is their new history."""
        row = self.catalogue.users.row(user)
        if not row:
            return
        digest = self.learned.digest
        own = digest.of_user(row)
        later = own[:0] if until is None else own[digest.keys.time[own] > until]
        history = digest.keys.take(later[np.argsort(digest.keys.known_at[later], kind="stable")])
        if 0 < len(later) == len(own) and np.isin(self.catalogue.seen.of(row), history.item).all():
            self.model.set_users(np.array([row], np.int32), Tokens.blank(1, len(self.features("user").slots())))
            return

        self.model.forget(row)
        self.catalogue.seen.forget(row)
        self.catalogue.disliked.forget(row)
        digest.erase(row, keep=later)
        if not len(later):
            self.catalogue.users.remove(row, reuse=False)
            return
        users = np.full(len(later), row, np.int32)
        no_context = self.catalogue.contexts.of_query({}).take(np.zeros(len(later), np.intp))
        self.catalogue.seen.add(users, history.item, len(self.catalogue.items))
        self.model.update(
            Log(users, history.item, history.time, history.known_at, history.value, no_context, history.type)
        )

    def update(self, events: Events) -> None:
        for log in self._logs(events):
            self.model.update(log)

    def fold(self, events: NamedLog) -> None:
        """The same for one part that has been read already."""
        self.model.update(self._counted(events))

    def correct(self, events: NamedLog, retracted: NamedLog, places: Array) -> None:
        """Fold events, and take back some skips on the way, each just before the event at its place."""
        log = self._counted(events)
        skips = self.catalogue.retract(retracted)
        start = 0
        for number, place in enumerate(places.tolist()):
            self.model.update(log.take(slice(start, place)))
            self.model.retract(skips.take(slice(number, number + 1)))
            start = place
        self.model.update(log.take(slice(start, None)))

    def _logs(self, events: Events) -> Iterator[Log]:
        return (self._counted(self.catalogue.named_log(part)) for part in events.parts())

    def _counted(self, events: NamedLog) -> Log:
        """By row number, for the model to fold. The catalogue has counted them."""
        log = self.catalogue.log(events)
        self._resize()
        self.newest, self.present = _moments(self.newest, self.present, log.time, log.known_at, self._label_delay)
        return log

    def _resize(self) -> None:
        self.model.resize(len(self.catalogue.users), len(self.catalogue.items))

    def predict(self, pairs: spool.AnyFrame, name: str, later: Events | None = None, in_place: bool = False) -> Floats:
        """Later events are replayed between the pairs: by a copy, unless `in_place`."""
        if later:
            return (self if in_place else copy.deepcopy(self))._replay(pairs, name, later)
        return end_to_end([self.model.score(self.queries(part, name)) for part in spool.parts(pairs)])

    def _replay(self, pairs: spool.AnyFrame, name: str, later: Events) -> Floats:
        """Fold later events, and score each pair after those known before its time. With no time, after all."""
        after = max(later.rows.lazy().select(pl.max("known_at")).collect().item(), self.newest) + 1
        dated = spool.mapped(pairs, lambda rows: rows.with_columns(pl.col("time").fill_null(after)))
        return self.replay(self.in_replay_order(dated), name, later)

    @staticmethod
    def in_replay_order(pairs: spool.AnyFrame) -> spool.AnyFrame:
        """Pairs that all have times, each with the `place` that it had."""
        # Ties are ordered too: a sort on disk leaves them to chance, and rounding depends on where a row lies.
        return pairs.with_row_index("place").sort("time", "user", "item", "place")

    def replay(self, ordered: spool.AnyFrame, name: str, later: Events) -> Floats:
        """Fold later events between pairs that are `in_replay_order`. The scores are by `place`."""
        scores = np.zeros(len(ordered), np.float32)
        backlog = Backlog(self._logs(later))
        for part in filter(len, spool.parts(ordered)):
            for log, due in backlog.until(part["time"].to_numpy()):
                rows = part[due]
                scores[rows["place"].to_numpy()] = self.model.replay(log, self.catalogue.queries(rows, name))
        for log in backlog.rest():
            self.model.update(log)
        return scores

    def queries(self, pairs: pl.DataFrame, name: str) -> Queries:
        """Pairs by row number. One with no time is asked now."""
        if pairs["time"].has_nulls():
            pairs = pairs.with_columns(pl.col("time").fill_null(self.now()))
        return self.catalogue.queries(pairs, name)

    def expire_after(self, age: int) -> None:
        """Offer no item that is older than this by the clock. It is not saved."""
        self.catalogue.item_metadata.expire_after = age

    def warm_up(self) -> None:
        """Load the kernels and build the shortlist, so that no request waits for them."""
        stranger = Query(0, self.now(), self.catalogue.contexts.of_query({}))
        lists.recommend(self.model, self.catalogue, stranger, ListRules(), k=1, explore=0)
        self.catalogue.warm_up()

    def describe(self) -> dict[str, Any]:
        held = {
            "newest_event": as_datetime(self.newest).isoformat(),
            "live_items": self.catalogue.count_on_offer(self.now()),
            "known_users": self.catalogue.users.count,
            "options": self.options.model_dump(mode="json", exclude_defaults=True),
        }
        origin = {"store": self.store, "store_position": self.position} if self.store else {}
        return {"task": self.task, "version": self.version, **self.summary, **held, **origin, **self.model.describe()}

    def pack(self) -> Packed:
        """It changes nothing. The arrays are views, which hold until the next change."""
        model, model_arrays = self.model.pack()
        catalogue, catalogue_arrays = self.catalogue.pack()
        learned, learned_arrays = self.learned.pack()
        metadata = {
            "task": self.task,
            "spec": self.spec.key,
            "model": model,
            "catalogue": catalogue,
            "learned": learned,
            "newest": self.newest,
            "present": self.present,
            "summary": self.summary,
            "version": self.version,
            "store": self.store,
            "position": self.position,
            "stamp": self.stamp,
        }
        arrays = prefixed("model", model_arrays)
        arrays |= prefixed("catalogue", catalogue_arrays)
        arrays |= prefixed("learned", learned_arrays)
        return metadata, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        spec = saved_spec(metadata["spec"])
        return cls(
            task=metadata["task"],
            spec=spec,
            model=spec.load(metadata["model"], under("model", arrays)),
            catalogue=Catalogue.unpack(metadata["catalogue"], under("catalogue", arrays)),
            learned=LearnedEvents.unpack(metadata["learned"], under("learned", arrays)),
            newest=metadata["newest"],
            present=metadata["present"],
            summary=metadata["summary"],
            version=metadata["version"],
            store=metadata["store"],
            position=metadata["position"],
            stamp=metadata["stamp"],
        )


@kernel
def _moments(newest: int, present: int, time: Times, known_at: Times, label_delay: int) -> tuple[int, int]:
    """A bundle's `newest` and `present` after these events."""
    for event in range(len(time)):
        newest = max(newest, known_at[event])
        present = max(present, time[event], known_at[event] - label_delay)
    return newest, present

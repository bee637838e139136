"""The part of a data set that may be learned from, made ready once for any number of models."""

import itertools
import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl
import xxhash

from dayzero.base.arrays import Rows, as_bytes, flat
from dayzero.base.log import Log, Queries, Tokens
from dayzero.base.settings import microseconds
from dayzero.base.units import NEVER
from dayzero.bundle import ModelBundle
from dayzero.catalogue.catalogue import Catalogue
from dayzero.catalogue.contexts import Contexts
from dayzero.catalogue.ids import Ids
from dayzero.catalogue.item_metadata import ItemMetadata
from dayzero.catalogue.seen import Seen
from dayzero.data import spool
from dayzero.data.dataset import Dataset
from dayzero.data.events import Events, as_log, context_table
from dayzero.data.features import Features
from dayzero.data.leaks import lifetime_totals
from dayzero.data.options import DataOptions
from dayzero.data.summary import in_words, summarise
from dayzero.data.tally import Tally
from dayzero.data.times import Moment, as_datetime, moment
from dayzero.errors import InputError
from dayzero.models.inputs import LogSize, TrainingInputs, Vocabularies
from dayzero.models.specs import find_spec
from dayzero.runtime.job import Job
from dayzero.training.entity_index import EntityIndex

logger = logging.getLogger(__name__)
_LIVE_SHARE = 0.1  # of the log's span
_CONTEXT_SAMPLE = 2_000_000  # rows


class PreparedData:
    def __init__(
        self,
        data: Dataset,
        validate_from: Moment | None = None,
        until: Moment | None = None,
        asked: pl.DataFrame | None = None,
    ) -> None:
        """`asked` holds the pairs that will be asked about, for the rating models' contest rules."""
        events, options = data.events, data.options
        if events.task == "ratings" and (options.context or validate_from is not None):
            raise InputError("The rating models take neither --context nor --validate-from.")
        self.validate_from = None if validate_from is None else moment(validate_from, "--validate-from")
        self.options, self.asked, self.origin, where = options, asked, data.origin, events.name
        if until is not None:
            cut, self.origin = moment(until, "--until"), replace(data.origin, store=None, position=0)
            events, where = events.filter(pl.col("known_at") < cut), f"{events.name} before {as_datetime(cut)}"
        self.kind = data.kind
        self.tally = tally = Tally.of(events)
        _check_learnable(events, tally, options, where)
        span = tally.last - tally.first
        self.live_window = microseconds(options.live_window) if options.live_window else int(span * _LIVE_SHARE)
        self.users, self.items, left_out = _rosters(data, tally, asked)
        numbered = replace(events, rows=spool.rewritten(events.rows, self._numbered))
        self.events = numbered.in_order("user", "time") if events.task == "ratings" else numbered.in_order()
        context = _context_features(self.events, options, tally.events)
        self.features = {"item": self.items.features, "user": self.users.features, "context": context}
        self.summary = summarise(events, tally, self.items.listed, self.features, left_out)
        logger.info(in_words(self.summary))

    def fit(self, model: str, settings: dict[str, Any], job: Job, last: bool = False) -> ModelBundle:
        """After the `last` model no other can be fitted, as the items' tokens are let go to make room."""
        task, newest = self.events.task, self.tally.newest
        spec = find_spec(self.kind, model)
        fitted = spec.fit(spec.checked_settings(settings), self.inputs(), job)
        if last:
            self.items = replace(self.items, tokens=Tokens.blank(0))
        bundle = ModelBundle(task, spec, fitted, self._catalogue(), newest, {"model": model, **self.summary})
        bundle.add("item", *self.items.others, newest)
        bundle.add("user", *self.users.others, newest)
        bundle.remove(self.origin.removed)
        bundle.store, bundle.position = self.origin.store, self.origin.position
        return bundle

    def inputs(self) -> TrainingInputs:
        tally, items, users = self.tally, self.items, self.users
        vocabularies = Vocabularies(*(len(self.features[role].vocabulary) for role in Vocabularies._fields))
        published = np.full(len(items.ids) + 1, NEVER)
        published[items.rows(items.listed.ids)] = items.listed.published
        log = self._logs(self.events)
        return TrainingInputs(
            name=self.events.name,
            log=log,
            shown=log if tally.in_step else self._logs(self.events.in_order("time")),
            whole_log=self._whole_log,
            weights=self.options.weights,
            likes_only=self.options.likes_only,
            vocabularies=vocabularies,
            asked=self._asked(),
            size=LogSize(tally.events, int(tally.total), len(tally.users), tally.last - tally.first),
            items=items.tokens,
            item_slots=items.features.slots(),
            published=published,
            users=users.tokens,
            validate_from=self.validate_from,
            live_window=self.live_window,
        )

    def fingerprint(self, model: str, settings: dict[str, Any], job: Job) -> str:
        """A name for all that decides a fit, so that it never resumes from the checkpoints of another."""
        chosen = find_spec(self.kind, model).checked_settings(settings).model_dump_json()
        metadata = version("dayzero"), model, chosen, self.options.model_dump_json(), self.validate_from, job.workers
        digest = xxhash.xxh3_64(json.dumps([metadata, len(self.users.ids), len(self.items.ids)]).encode())
        tables = [self.items.tokens, self.users.tokens, self.items.listed.published]
        for arrays in itertools.chain(tables, self._logs(self.events)):
            for array in flat(arrays):
                digest.update(as_bytes(np.ascontiguousarray(array)))
        return digest.hexdigest()

    def _whole_log(self) -> Log:
        user, item, time, value = (spool.column(self.events.rows, name) for name in ("user", "item", "time", "value"))
        return Log.plain(user, item, time, value)

    def _asked(self) -> Queries | None:
        if self.asked is None:
            return None
        rows = self._numbered(self.asked.lazy()).collect()
        return Queries(*_users_and_items(rows), rows["time"].to_numpy(writable=True), Tokens.blank(len(rows)))

    def _numbered(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return self.items.numbered(self.users.numbered(rows, "user"), "item")

    def _logs(self, events: Events) -> Iterable[Log]:
        logs = _Logs(events, Contexts(self.features["context"], self.options))
        return logs if isinstance(events.rows, spool.Spool) else list(logs)

    def _catalogue(self) -> Catalogue:
        """Made after training, as its Python strings take much memory."""
        users, items, tally = self.users, self.items, self.tally
        item_metadata, rows = ItemMetadata.empty(), items.rows(tally.items["item"])
        item_metadata.resize(len(items.ids) + 1)
        item_metadata.live[1 : len(items.ids) + 1] = True
        item_metadata.events[rows], item_metadata.born[rows] = tally.items["events"], tally.items["first"]
        item_metadata.describe(items.rows(items.listed.ids), items.listed, items.features, tally.newest)
        parts = spool.parts(spool.mapped(self.events.rows, lambda rows: rows.select("user", "item")))
        seen = Seen.of_parts(map(_users_and_items, parts), tally.events, len(users.ids) + 1)
        return Catalogue(
            self.options, self.features, Ids(users.ids.to_list()), Ids(items.ids.to_list()), item_metadata, seen
        )


@dataclass(frozen=True)
class _Logs:
    """Numbered events as arrays, a part at a time. It can be read any number of times."""

    events: Events
    contexts: Contexts

    def __iter__(self) -> Iterator[Log]:
        for part in spool.parts(self.events.rows):
            yield as_log(part, *_users_and_items(part), self.contexts.of_rows(part, self.events.name))


def _users_and_items(numbered: pl.DataFrame) -> tuple[Rows, Rows]:
    return numbered["user"].to_numpy(writable=True), numbered["item"].to_numpy(writable=True)


def _check_learnable(events: Events, tally: Tally, options: DataOptions, where: str) -> None:
    if not tally.events:
        raise InputError(f"{where} has no {'likes' if options.likes_only else 'events'} to learn from.")
    if events.task == "engagement" and not options.likes_only and tally.lowest == tally.highest:
        way_out = "If the log holds only likes, use --likes-only." if tally.lowest else "A model needs some likes."
        raise InputError(
            f"{where}: {events.understood['label']} has only one class: "
            f"all {tally.events:,} rows are {tally.lowest:.0f}. {way_out}"
        )


def _rosters(
    data: Dataset, tally: Tally, asked: pl.DataFrame | None
) -> tuple[EntityIndex, EntityIndex, dict[str, str]]:
    """The users, the items, and the items' columns that are left out, each with the reason."""
    users, items = [tally.users], [tally.items["item"]]
    if data.options.likes_only:  # an item that was published and never liked is evidence too
        published = data.items.published
        items.append(data.items.ids.filter((published != NEVER) & (published <= tally.newest)))
    if asked is not None:
        users, items = [*users, asked["user"]], [*items, asked["item"]]
    left_out = lifetime_totals(data.items, tally, data.events.task)
    item_roster = EntityIndex.fit(pl.concat(items), data.items, left_out, data.options.text_encoder)
    return EntityIndex.fit(pl.concat(users), data.users), item_roster, left_out


def _context_features(events: Events, options: DataOptions, size: int) -> Features:
    stride = size // _CONTEXT_SAMPLE + 1
    sample = events.rows.lazy().gather_every(stride) if options.context else events.rows.lazy().clear()
    return Features.fit(context_table(sample.collect(), events.name, options))[0]

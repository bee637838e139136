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

from dayzero.arrays import Rows, as_bytes, flat
from dayzero.catalogue import Catalogue
from dayzero.contexts import Contexts
from dayzero.core import Core
from dayzero.data import spool
from dayzero.data.dataset import Dataset
from dayzero.data.events import Events, as_log, context_table
from dayzero.data.features import Features
from dayzero.data.leaks import lifetime_totals
from dayzero.data.options import DataOptions
from dayzero.data.summary import in_words, summarise
from dayzero.data.tally import Tally
from dayzero.data.times import Moment, as_datetime, moment
from dayzero.engine import NEVER, Engine, Log, Queries, Tokens
from dayzero.errors import InputError
from dayzero.feed import fitting as feed
from dayzero.feed.material import Material
from dayzero.feed.network.design import Design, Sizes
from dayzero.feed.state.state import Extent
from dayzero.ids import Ids
from dayzero.job import Job
from dayzero.listings import Listings
from dayzero.roster import Roster
from dayzero.seen import Seen
from dayzero.settings import microseconds
from dayzero.tasks import model_settings

logger = logging.getLogger(__name__)
_LIVE_SHARE = 0.1  # of the log's span
_CONTEXT_SAMPLE = 2_000_000  # rows


class Training:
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

    def fit(self, model: str, settings: dict[str, Any], job: Job, last: bool = False) -> Core:
        """After the `last` model no other can be fitted, as the items' tokens are let go to make room."""
        task, newest = self.events.task, self.tally.newest
        if task == "ratings":
            engine = self._fit_ratings(model, settings, job)
        else:
            engine = feed.fit(*self.prepare(model, settings), job)
        if last:
            self.items = replace(self.items, tokens=Tokens.blank(0))
        core = Core(task, engine, self._catalogue(), newest, {"model": model, **self.summary})
        core.add("item", *self.items.others, newest)
        core.add("user", *self.users.others, newest)
        core.remove(self.origin.removed)
        core.store, core.position = self.origin.store, self.origin.position
        return core

    def prepare(self, model: str, settings: dict[str, Any]) -> tuple[Design, Material]:
        """What an engagement model is fitted from."""
        tally, items, users = self.tally, self.items, self.users
        item, user, context = (len(self.features[role].vocabulary) for role in ("item", "user", "context"))
        sizes = Sizes(item, user, context, len(users.ids) + 1, len(items.ids) + 1)
        design = Design(model, model_settings("engagement", model, settings), sizes, self.options.likes_only)
        published = np.full(sizes.items, NEVER)
        published[items.rows(items.listed.ids)] = items.listed.published
        log = self._logs(self.events)
        return design, Material(
            name=self.events.name,
            log=log,
            shown=log if tally.in_step else self._logs(self.events.in_order("time")),
            extent=Extent(tally.events, int(tally.total), len(tally.users), tally.last - tally.first),
            items=items.tokens,
            item_slots=items.features.slots(),
            published=published,
            users=users.tokens,
            validate_from=self.validate_from,
            live_window=self.live_window,
        )

    def fingerprint(self, model: str, settings: dict[str, Any], job: Job) -> str:
        """A name for all that decides a fit, so that it never resumes from the checkpoints of another."""
        chosen = model_settings(self.events.task, model, settings).model_dump_json()
        facts = version("dayzero"), model, chosen, self.options.model_dump_json(), self.validate_from, job.workers
        digest = xxhash.xxh3_64(json.dumps([facts, len(self.users.ids), len(self.items.ids)]).encode())
        tables = [self.items.tokens, self.users.tokens, self.items.listed.published]
        for arrays in itertools.chain(tables, self._logs(self.events)):
            for array in flat(arrays):
                digest.update(as_bytes(np.ascontiguousarray(array)))
        return digest.hexdigest()

    def _fit_ratings(self, model: str, settings: dict[str, Any], job: Job) -> Engine:
        from dayzero.ratings import model as ratings

        user, item, time, value = (spool.column(self.events.rows, name) for name in ("user", "item", "time", "value"))
        log, asked = Log(user, item, time, time, value, Tokens.blank(len(user))), None
        if self.asked is not None:
            rows = self._numbered(self.asked.lazy()).collect()
            asked = Queries(*_users_and_items(rows), rows["time"].to_numpy(writable=True), Tokens.blank(len(rows)))
        chosen, vocabulary = model_settings("ratings", model, settings), len(self.items.features.vocabulary)
        return ratings.fit(model, chosen, log, self.items.tokens, vocabulary, len(self.users.ids) + 1, job, asked)

    def _numbered(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return self.items.numbered(self.users.numbered(rows, "user"), "item")

    def _logs(self, events: Events) -> Iterable[Log]:
        logs = _Logs(events, Contexts(self.features["context"], self.options))
        return logs if isinstance(events.rows, spool.Spool) else list(logs)

    def _catalogue(self) -> Catalogue:
        """Made after training, as its Python strings take much memory."""
        users, items, tally = self.users, self.items, self.tally
        listings, rows = Listings.empty(), items.rows(tally.items["item"])
        listings.resize(len(items.ids) + 1)
        listings.live[1 : len(items.ids) + 1] = True
        listings.events[rows], listings.born[rows] = tally.items["events"], tally.items["first"]
        listings.describe(items.rows(items.listed.ids), items.listed, items.features, tally.newest)
        parts = spool.parts(spool.mapped(self.events.rows, lambda rows: rows.select("user", "item")))
        seen = Seen.of_parts(map(_users_and_items, parts), tally.events, len(users.ids) + 1)
        return Catalogue(
            self.options, self.features, Ids(users.ids.to_list()), Ids(items.ids.to_list()), listings, seen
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


def _rosters(data: Dataset, tally: Tally, asked: pl.DataFrame | None) -> tuple[Roster, Roster, dict[str, str]]:
    """The users, the items, and the items' columns that are left out, each with the reason."""
    users, items = [tally.users], [tally.items["item"]]
    if data.options.likes_only:  # an item that was published and never liked is evidence too
        published = data.items.published
        items.append(data.items.ids.filter((published != NEVER) & (published <= tally.newest)))
    if asked is not None:
        users, items = [*users, asked["user"]], [*items, asked["item"]]
    left_out = lifetime_totals(data.items, tally, data.events.task)
    item_roster = Roster.fit(pl.concat(items), data.items, left_out, data.options.text_encoder)
    return Roster.fit(pl.concat(users), data.users), item_roster, left_out


def _context_features(events: Events, options: DataOptions, size: int) -> Features:
    stride = size // _CONTEXT_SAMPLE + 1
    sample = events.rows.lazy().gather_every(stride) if options.context else events.rows.lazy().clear()
    return Features.fit(context_table(sample.collect(), events.name, options))[0]

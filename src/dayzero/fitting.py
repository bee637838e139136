"""From tables to a Recommender."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from dayzero import model_file
from dayzero.arrays import Rows
from dayzero.catalogue import Catalogue
from dayzero.core import Core
from dayzero.data.dataset import Dataset
from dayzero.data.entities import Entities
from dayzero.data.events import Events, context_table
from dayzero.data.features import Features
from dayzero.data.leaks import lifetime_totals
from dayzero.data.options import DataOptions
from dayzero.data.summary import in_words, summarise
from dayzero.data.tables import Source
from dayzero.data.times import Moment, as_datetime, moment
from dayzero.engine import NEVER, Engine, Log, Progress, Tokens
from dayzero.errors import InputError
from dayzero.feed import fitting as feed
from dayzero.feed.network.design import Design, Sizes
from dayzero.files import PathLike
from dayzero.ids import Ids
from dayzero.progress import progress_bar
from dayzero.recommender import Recommender
from dayzero.settings import checked, microseconds
from dayzero.sources import read_sources
from dayzero.tasks import model_settings

logger = logging.getLogger(__name__)
_LIVE_SHARE = 0.1  # of the log's span


def fit(
    events: Source | None = None,
    *,
    store: PathLike | None = None,
    items: Source | None = None,
    users: Source | None = None,
    model: str = "auto",
    validate_from: Moment | None = None,
    until: Moment | None = None,
    **options: Any,
) -> Recommender:
    """Learn from a log of `user`, `item`, `time` and `label` or `rating`, in a table, a store or both.

    Training stops by the rows from `validate_from` on (by default the latest tenth), then learns them too.
    Only events known before `until` are used. `options` are the fields of `DataOptions`, such as `context`
    and `label_delay`, and of the model's settings, such as `seed` and `history`.
    """
    data_options, settings = split_options(options)
    data = read_sources(events, items, users, store, data_options)
    model_settings(data.events.task, model, settings)
    with progress_bar() as progress:
        core = Training(data, validate_from, until).fit(model, settings, progress)
    core.version = model_file.fingerprint(*core.pack())
    return Recommender(core)


def split_options(options: dict[str, Any]) -> tuple[DataOptions, dict[str, Any]]:
    """The options about the data, and the rest, which are the model's."""
    given = {key: value for key, value in options.items() if value is not None}
    about_data = {key: given.pop(key) for key in DataOptions.model_fields if key in given}
    return checked(DataOptions, about_data), given


class Training:
    """The part of a data set that may be learned from, with its features. It can fit any number of models."""

    def __init__(
        self,
        data: Dataset,
        validate_from: Moment | None = None,
        until: Moment | None = None,
        asked: pl.DataFrame | None = None,
    ) -> None:
        """`asked` holds the pairs that will be asked about, for the rating models' contest rules."""
        self.whole, self.asked = until is None, asked
        events = data.events if until is None else data.events.filter(pl.col("known_at") < moment(until, "--until"))
        self.data, self.events = data, _learnable(events, data.options, until).in_order()
        self.validate_from = None if validate_from is None else moment(validate_from, "--validate-from")
        frame, options = self.events.frame, data.options
        if events.task == "ratings" and (options.context or validate_from is not None):
            raise InputError("The rating models take neither --context nor --validate-from.")
        self.newest = frame["known_at"][-1]
        span = int(np.ptp(frame["time"].to_numpy()))
        self.live_window = microseconds(options.live_window) if options.live_window else int(span * _LIVE_SHARE)

        item_ids, user_ids = frame["item"].unique(), frame["user"].unique()
        if options.likes_only:  # an item that was published and never liked is evidence too
            published = data.items.published
            item_ids = item_ids.append(data.items.ids.filter((published != NEVER) & (published <= self.newest)))
        if asked is not None:
            item_ids, user_ids = item_ids.append(asked["item"]), user_ids.append(asked["user"])
        self.item_ids, self.user_ids = item_ids.unique().sort(), user_ids.unique().sort()
        items, users = (data.items.filter(data.items.among(item_ids)), data.users.filter(data.users.among(user_ids)))
        left_out = lifetime_totals(items, self.events)
        table = replace(items.features, frame=items.features.frame.drop(left_out))
        self.features: dict[str, Features] = {}
        self.features["item"], item_tokens = Features.fit(table, options.text_encoder)
        self.features["user"], user_tokens = Features.fit(users.features)
        self.features["context"], _ = Features.fit(context_table(frame, events.name, options))
        item_rows, user_rows = _rows(items, self.item_ids), _rows(users, self.user_ids)
        self.item_tokens = _by_row(item_tokens, item_rows, len(self.item_ids) + 1)
        self.user_tokens = _by_row(user_tokens, user_rows, len(self.user_ids) + 1)
        self.published = np.full(len(self.item_ids) + 1, NEVER)
        self.published[item_rows] = items.published
        rest = {
            "item": data.items.filter(~data.items.among(item_ids)),
            "user": data.users.filter(~data.users.among(user_ids)),
        }
        self._untrained = {role: (each, self.features[role].encode(each.features)) for role, each in rest.items()}
        self._items, self.summary = items, summarise(self.events, items, self.features, left_out)
        logger.info(in_words(self.summary))

    def fit(self, model: str, settings: dict[str, Any], progress: Progress) -> Core:
        engine: Engine
        if self.events.task == "ratings":
            from dayzero.ratings import model as ratings

            catalogue, log = self._catalogue()
            asked = None if self.asked is None else catalogue.queries(self.asked, "test")
            chosen, vocabulary = (model_settings("ratings", model, settings), len(self.features["item"].vocabulary))
            engine = ratings.fit(
                model, chosen, log, self.item_tokens, vocabulary, len(catalogue.users), progress, asked
            )
        else:
            catalogue, design, material = self.prepare(model, settings)
            engine = feed.fit(design, material, progress)
        core = Core(self.events.task, engine, catalogue, self.newest, {"model": model, **self.summary})
        origin = self.data.origin
        for role, (entities, tokens) in self._untrained.items():
            core.add(role, entities, tokens, self.newest)
        core.remove(origin.removed)
        if self.whole:
            core.store, core.position = origin.store, origin.position
        return core

    def prepare(self, model: str, settings: dict[str, Any]) -> tuple[Catalogue, Design, feed.Material]:
        (catalogue, log), features = self._catalogue(), self.features
        item, user, context = (len(features[role].vocabulary) for role in ("item", "user", "context"))
        sizes = Sizes(item, user, context, len(catalogue.users), len(catalogue.items))
        design = Design(model, model_settings("engagement", model, settings), sizes, self.data.options.likes_only)
        material = feed.Material(
            self.events.name,
            log,
            self.item_tokens,
            features["item"].slots(),
            self.published,
            self.user_tokens,
            self.validate_from,
            self.live_window,
        )
        return catalogue, design, material

    def _catalogue(self) -> tuple[Catalogue, Log]:
        catalogue = Catalogue(self.data.options, self.features, Ids(self.user_ids.to_list()))
        catalogue.item_rows(self.item_ids.to_list())
        log = catalogue.log(self.events)
        catalogue.listings.describe(_rows(self._items, self.item_ids), self._items, self.features["item"], self.newest)
        return catalogue, log


def _learnable(events: Events, options: DataOptions, until: Moment | None) -> Events:
    where = events.name if until is None else f"{events.name} before {as_datetime(moment(until, '--until'))}"
    if not events:
        raise InputError(f"{where} has no {'likes' if options.likes_only else 'events'} to learn from.")
    values = events.frame["value"]
    if events.task == "engagement" and not options.likes_only and values.n_unique() == 1:
        way_out = "If the log holds only likes, use --likes-only." if values[0] else "A model needs some likes."
        raise InputError(
            f"{where}: {events.understood['label']} has only one class: "
            f"all {len(events):,} rows are {values[0]:.0f}. {way_out}"
        )
    return events


def _rows(entities: Entities, sorted_ids: pl.Series) -> Rows:
    return (sorted_ids.search_sorted(entities.ids).to_numpy() + 1).astype(np.int32)


def _by_row(tokens: Tokens, rows: Rows, size: int) -> Tokens:
    table = Tokens.blank(size, tokens.key.shape[1])
    for whole, part in zip(table, tokens, strict=True):
        whole[rows] = part
    return table

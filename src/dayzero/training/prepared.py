"""A data set made ready once, for any number of models to be fitted on."""

import logging
from dataclasses import replace
from typing import Any

import polars as pl

from dayzero.base.arrays import Arrays, prefixed, under
from dayzero.base.log import Tokens
from dayzero.base.settings import Settings, microseconds
from dayzero.bundle import ModelBundle
from dayzero.bundle.learned import LearnedEvents
from dayzero.catalogue.catalogue import Catalogue
from dayzero.data import spool
from dayzero.data.dataset import Dataset
from dayzero.data.events import weights_by_key
from dayzero.data.leaks import lifetime_columns
from dayzero.data.summary import in_words, summarise
from dayzero.data.tally import Tally
from dayzero.data.times import Moment
from dayzero.errors import InputError
from dayzero.models.inputs import LogSize, TrainingInputs, Vocabularies
from dayzero.models.interface import Model
from dayzero.models.specs import ModelSpec, find_spec
from dayzero.runtime.job import Job
from dayzero.runtime.memory import release_freed
from dayzero.runtime.temporary import TempFolder
from dayzero.training import selection
from dayzero.training.entity_index import EntityIndex
from dayzero.training.fingerprint import fingerprint
from dayzero.training.numbered_log import NumberedLog, numbered_queries
from dayzero.training.set_aside import SetAside

logger = logging.getLogger(__name__)
_LIVE_SHARE = 0.1  # of the log's span


class PreparedData:
    """It holds little in memory: the catalogue and the tokens are made at once, and set aside until they are needed."""

    def __init__(
        self,
        data: Dataset,
        validate_from: Moment | None = None,
        asked: pl.DataFrame | None = None,
        device: str = "auto",
        temp: TempFolder | None = None,
        with_seen: bool = True,
    ) -> None:
        """Check a data set, and say what was understood of it.

        Args:
            asked: The pairs for the rating models' contest rules.
            device: Where a text encoder runs.
            with_seen: Whether the models know which items each user has had. Only lists need that.
        """
        if data.kind == "ratings" and (data.options.context or validate_from is not None):
            raise InputError("The rating models take neither --context nor --validate-from.")
        self._kind = data.kind
        self._options = data.options
        self._origin = data.origin
        self._validate_from = None
        if validate_from is not None:
            self._validate_from = selection.moment_in(data, validate_from, "--validate-from")

        whole_tally = Tally.of(data.events)
        selection.check_learnable(data, whole_tally)
        left_out = lifetime_columns(data.items, whole_tally, data.kind)
        window = data.options.live_window
        self.live_window = microseconds(window) if window else int(whole_tally.span * _LIVE_SHARE)

        settled, unsettled = selection.settled(data, self._validate_from)
        self._folded_afterwards = unsettled or data.skips
        tally = Tally.of(settled) if unsettled else whole_tally
        self._size = LogSize(events=tally.events, likes=int(tally.total), users=len(tally.users), span=tally.span)
        self._in_step = tally.in_step
        self._newest = tally.newest
        self._present = max(tally.last, tally.newest - microseconds(data.options.label_delay))

        users, items = _users_and_items(data, tally, left_out, asked, device)
        self._log = NumberedLog.of(settled, users, items, data.options)
        self._asked = None if asked is None else numbered_queries(asked, users, items)
        self._features = {"item": items.features, "user": users.features, "context": self._log.context_features}
        self._untrained = {"item": items.others, "user": users.others}
        self.summary = summarise(data, whole_tally, self._features, left_out)
        logger.info(in_words(self.summary))

        temp = temp or TempFolder()
        self._tables = SetAside({}, _tables(users, items), temp)
        catalogue = self._first_catalogue(users, items, tally, data.has_item_table, with_seen)
        self._catalogue = SetAside(*catalogue.pack(), temp)

    def fit(self, model: str, settings: dict[str, Any], job: Job, final: bool = False) -> ModelBundle:
        """A `final` model is for keeping, so it notes which events it has learned."""
        spec = find_spec(self._kind, model)
        chosen = spec.checked_settings(settings)
        trained = self._log.events.rows
        folded = self._folded_afterwards
        # Events that are folded afterwards get their rows from the bundle. Without any, this need not wait for it.
        learned = LearnedEvents.of(spool.parts(trained)) if final and not folded else None
        bundle = self._bundle(spec, chosen, spec.fit(chosen, self.inputs(), job))
        if learned:
            bundle.learned = learned
        elif final:
            bundle.note_learned(trained, folded)
        bundle.note_origin(self._origin)
        release_freed()
        return bundle

    def inputs(self) -> TrainingInputs:
        log = self._log
        parts = log.parts()
        shown = parts if self._in_step else log.parts_by_time()
        _, tables = self._tables.load()
        return TrainingInputs(
            name=log.events.name,
            log=parts,
            shown=shown,
            whole_log=log.whole,
            size=self._size,
            likes_only=self._options.likes_only,
            weights=weights_by_key(self._options),
            vocabularies=Vocabularies(**{role: len(each.vocabulary) for role, each in self._features.items()}),
            items=Tokens(**under("items", tables)),
            item_slots=self._features["item"].slots(),
            published=tables["published"],
            users=Tokens(**under("users", tables)),
            validate_from=self._validate_from,
            live_window=self.live_window,
            asked=self._asked,
        )

    def fingerprint(self, model: str, settings: dict[str, Any], job: Job) -> str:
        chosen = find_spec(self._kind, model).checked_settings(settings).model_dump_json()
        choices: list[object] = [model, chosen, self._options.model_dump_json(), self._validate_from, job.workers]
        _, tables = self._tables.load()
        return fingerprint(choices, tuple(tables[name] for name in sorted(tables)), self._log.parts())

    def _bundle(self, spec: ModelSpec, settings: Settings, model: Model) -> ModelBundle:
        events = self._log.events
        release_freed()
        # Packed features do not say which device their text encoder is on.
        catalogue = replace(Catalogue.unpack(*self._catalogue.load()), options=self._options, features=self._features)
        release_freed()
        summary = {"model": spec.name, **self.summary, "settings": settings.model_dump(mode="json", exclude_unset=True)}
        bundle = ModelBundle(events.task, spec, model, catalogue, self._newest, summary, self._present)
        for role, untrained in self._untrained.items():
            bundle.add(role, untrained, self._present)
        if self._folded_afterwards:
            bundle.update(self._folded_afterwards.in_order())
        return bundle

    def _first_catalogue(
        self, users: EntityIndex, items: EntityIndex, tally: Tally, has_item_table: bool, with_seen: bool
    ) -> Catalogue:
        """What each model starts with. Making it takes much more memory than loading it."""
        events = self._log.events
        pairs = events.mapped(lambda rows: rows.select("user", "item", "value", "^type$"))
        return Catalogue.fitted(
            self._options,
            self._features,
            users=users.ids,
            items=items.ids,
            listed=items.listed,
            untrained=items.others,
            totals=tally.items,
            parts=spool.parts(pairs.rows) if with_seen else (),
            newest=self._present,
            has_times=events.has_times or self._kind == "actions",
            has_item_table=has_item_table,
        )


def _users_and_items(
    data: Dataset, tally: Tally, left_out: dict[str, str], asked: pl.DataFrame | None, device: str
) -> tuple[EntityIndex, EntityIndex]:
    """Those of the log and of the pairs `asked`. `left_out` names item columns to do without."""
    user_ids = [tally.users]
    item_ids = [tally.items["item"]]
    if data.kind == "actions":  # an item that was on offer and never chosen is evidence too
        item_ids.append(data.items.ids.filter(data.items.published <= tally.newest))
    if asked is not None:
        user_ids.append(asked["user"])
        item_ids.append(asked["item"])
    items = EntityIndex.fit(pl.concat(item_ids), data.items, left_out, data.options.text_encoder, device)
    users = EntityIndex.fit(pl.concat(user_ids), data.users)
    return users, items


def _tables(users: EntityIndex, items: EntityIndex) -> Arrays:
    """What a model is told about each user and item, by row."""
    return {
        **prefixed("users", users.tokens._asdict()),
        **prefixed("items", items.tokens._asdict()),
        "published": items.published(),
    }

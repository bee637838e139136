"""A data set made ready once, for any number of models to be fitted on."""

import logging
from dataclasses import replace
from typing import Any

import polars as pl

from dayzero.base.log import Tokens
from dayzero.base.settings import Settings, microseconds
from dayzero.bundle import ModelBundle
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
from dayzero.training import selection
from dayzero.training.fingerprint import fingerprint
from dayzero.training.numbered_log import NumberedLog

logger = logging.getLogger(__name__)
_LIVE_SHARE = 0.1  # of the log's span


class PreparedData:
    def __init__(
        self,
        data: Dataset,
        validate_from: Moment | None = None,
        asked: pl.DataFrame | None = None,
        device: str = "auto",
    ) -> None:
        """`asked` holds the pairs for the rating models' contest rules. A text encoder runs on `device`."""
        if data.kind == "ratings" and (data.options.context or validate_from is not None):
            raise InputError("The rating models take neither --context nor --validate-from.")
        self._kind = data.kind
        self._options = data.options
        self._origin = data.origin
        self._has_item_table = data.has_item_table
        self._asked = asked
        self._validate_from = None
        if validate_from is not None:
            self._validate_from = selection.moment_in(data, validate_from, "--validate-from")

        tally = Tally.of(data.events)
        selection.check_learnable(data, tally)
        left_out = lifetime_columns(data.items, tally, data.kind)
        settled, unsettled = selection.settled(data, self._validate_from)
        self._folded_afterwards = unsettled or data.skips
        self._tally = Tally.of(settled) if unsettled else tally
        self._log = NumberedLog.of(replace(data, events=settled), self._tally, left_out, asked, device)

        window = data.options.live_window
        self.live_window = microseconds(window) if window else int(tally.span * _LIVE_SHARE)
        self.summary = summarise(data, tally, self._log.features, left_out)
        logger.info(in_words(self.summary))

    def fit(self, model: str, settings: dict[str, Any], job: Job, final: bool = False) -> ModelBundle:
        """The `final` model is for keeping, so it notes which events it has learned.

        No other can be fitted after it, as the items' tokens are let go to make room.
        """
        spec = find_spec(self._kind, model)
        chosen = spec.checked_settings(settings)
        fitted = spec.fit(chosen, self.inputs(), job)
        if final:
            self._log = replace(self._log, items=replace(self._log.items, tokens=Tokens.blank(0)))
        return self._bundle(spec, chosen, fitted, final)

    def inputs(self) -> TrainingInputs:
        log, tally = self._log, self._tally
        parts = log.parts()
        return TrainingInputs(
            name=log.events.name,
            log=parts,
            shown=parts if tally.in_step else log.parts_by_time(),
            whole_log=log.whole,
            size=LogSize(events=tally.events, likes=int(tally.total), users=len(tally.users), span=tally.span),
            likes_only=self._options.likes_only,
            weights=weights_by_key(self._options),
            vocabularies=Vocabularies(**{role: len(each.vocabulary) for role, each in log.features.items()}),
            items=log.items.tokens,
            item_slots=log.items.features.slots(),
            published=log.published(),
            users=log.users.tokens,
            validate_from=self._validate_from,
            live_window=self.live_window,
            asked=None if self._asked is None else log.queries(self._asked),
        )

    def fingerprint(self, model: str, settings: dict[str, Any], job: Job) -> str:
        chosen = find_spec(self._kind, model).checked_settings(settings).model_dump_json()
        options = self._options.model_dump_json()
        return fingerprint(self._log, [model, chosen, options, self._validate_from, job.workers])

    def _bundle(self, spec: ModelSpec, settings: Settings, model: Model, final: bool) -> ModelBundle:
        log = self._log
        newest = self._tally.newest
        present = max(self._tally.last, newest - microseconds(self._options.label_delay))
        summary = {"model": spec.name, **self.summary, "settings": settings.model_dump(mode="json", exclude_unset=True)}
        bundle = ModelBundle(log.events.task, spec, model, self._catalogue(present), newest, summary, present)
        bundle.add("item", log.items.others, present)
        bundle.add("user", log.users.others, present)
        if self._folded_afterwards:
            bundle.update(self._folded_afterwards.in_order())
        if final:
            bundle.note_learned(log.events.rows, self._folded_afterwards)
        bundle.note_origin(self._origin)
        return bundle

    def _catalogue(self, present: int) -> Catalogue:
        """Made after training, as its Python strings take much memory."""
        log = self._log
        return Catalogue.fitted(
            self._options,
            log.features,
            users=log.users.ids,
            items=log.items.ids,
            listed=log.items.listed,
            untrained=log.items.others,
            totals=self._tally.items,
            parts=spool.parts(log.events.mapped(lambda rows: rows.select("user", "item", "value", "^type$")).rows),
            newest=present,
            has_times=log.events.has_times or self._kind == "actions",
            has_item_table=self._has_item_table,
        )

"""Endless scroll: a list that is logged as shown, and that leaves out what was shown just before."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from dayzero.bundle import ModelBundle
from dayzero.data.roles import plain
from dayzero.data.values import as_id, as_ids
from dayzero.errors import InputError
from dayzero.store.replica import Replica

_POSITION = "position"


def next_page(
    replica: Replica,
    make_list: Callable[..., pl.DataFrame],
    user: object,
    options: Mapping[str, Any],
    show: bool,
    experiment: str | None,
) -> pl.DataFrame:
    """`make_list(**options)` without the items held back, and with a column `impression` if the model takes those."""
    bundle = replica.shared.bundle
    logs_impressions = bundle.rules.outcome == "label"
    if not show:
        raise InputError("An experiment labels impressions, so it needs show as well.")
    if user is None:
        raise InputError("show needs a user, to keep their pages apart. For a visitor, use the id of their session.")
    if experiment is not None and not logs_impressions:
        raise InputError("An experiment labels impressions, and a rating model logs none.")

    name = as_id(user)
    excluded = as_ids(options.get("exclude", ()))
    while True:  # again only if another request for this user took some of the items meanwhile
        page = make_list(**{**options, "exclude": [*excluded, *replica.held_back(name)]})
        items = page["item"].to_list()
        shown = []
        if logs_impressions:
            shown = _impressions(bundle, name, items, options.get("context") or {})
            page = page.with_columns(pl.Series("impression", [row["id"] for row in shown], pl.String))
        if not items or replica.show_page(name, items, shown, experiment):
            return page


def _impressions(bundle: ModelBundle, user: str, items: list[str], context: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A query may ask as for the top of the page, but each item is logged with the place that it got."""
    shared = {name: value for name, value in context.items() if plain(name) != _POSITION}
    return [
        {**shared, "id": uuid.uuid4().hex, "user": user, "item": item, _POSITION: position}
        for position, item in enumerate(items, _top_position(bundle))
    ]


def _top_position(bundle: ModelBundle) -> int:
    """1, unless the model was fitted on positions that count from 0."""
    columns = bundle.features("context").columns
    counts_from_zero = any(plain(column.name) == _POSITION and column.knots[:1] == [0] for column in columns)
    return 0 if counts_from_zero else 1

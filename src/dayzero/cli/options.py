"""Options that several commands share, declared once."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dayzero.errors import InputError

Events = Annotated[Path, Argument(help="The log: user, item, time, and label or rating. CSV, Parquet or JSON Lines.")]
Model = Annotated[Path, Argument(help="A model file from `dayzero fit`.")]
NewItems = Annotated[Path | None, Option(help="Items to add first.")]
NewUsers = Annotated[Path | None, Option(help="Users' features to add first.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
TestFrom = Annotated[str | None, Option(metavar="TIME", help="Where the test starts. Default: the last fifth.")]


def _data(metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Data")


def _training(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Training")


def _fit_arguments(
    items: Annotated[Path | None, _data("FILE", "One row for each item: its id and any features.")] = None,
    users: Annotated[Path | None, _data("FILE", "One row for each user: its id and any features.")] = None,
    context: Annotated[list[str] | None, _data("COLUMN", "An events column known when the item is shown.")] = None,
    column: Annotated[list[str] | None, _data("ROLE=NAME", "Which column is the user, item, time, label...")] = None,
    kind: Annotated[
        list[str] | None, _data("COLUMN=KIND", "text, category, tags, number, time, vector, ignore.")
    ] = None,
    positive: Annotated[str | None, _data("RULE", "What counts as a like, such as 'rating>=4'.")] = None,
    likes_only: Annotated[bool, _data(None, "The log has no skips. Scores then only rank.", "--likes-only")] = False,
    live_window: Annotated[str | None, _data("DURATION", "With --likes-only: how long an item stays live.")] = None,
    label_delay: Annotated[str | None, _data("DURATION", "How late outcomes are known, such as 10m.")] = None,
    time_format: Annotated[str | None, _data("FORMAT", "How times are spelled, such as '%d/%m/%Y'.")] = None,
    encoding: Annotated[str | None, _data("NAME", "The encoding of text files. Default: UTF-8.")] = None,
    text_encoder: Annotated[str | None, _data("MODEL", "A sentence-transformers model or folder.")] = None,
    validate_from: Annotated[
        str | None, _training("TIME", "Stop by the rows from here. Default: the last tenth.")
    ] = None,
    settings: Annotated[Path | None, _training("FILE", "Settings as JSON, such as `dayzero tune` writes.")] = None,
    set_: Annotated[list[str] | None, _training("KEY=VALUE", "One model setting, such as history=64.", "--set")] = None,
    seed: Annotated[int | None, _training("N", "Seeds every random choice. Default: 0.")] = None,
) -> dict[str, Any]:
    """The keyword arguments of `dayzero.fit`."""
    given = {name: value for name, value in locals().items() if value is not None}
    chosen = _read_settings(given.pop("settings", None)) | key_values(given.pop("set_", None), "--set")
    if taken := chosen.keys() & {"events", "model", "models", "until", "test", "test_from", "items", "users"}:
        raise InputError(f'"{taken.pop()}" is not a model setting. Give it as an option of its own.')
    roles, kinds = (key_values(given.pop("column", None), "--column"), key_values(given.pop("kind", None), "--kind"))
    return chosen | given | {"columns": roles, "kinds": kinds}


def with_fit_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the data and training options, which it receives together as `options`."""
    shared = inspect.signature(_fit_arguments).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        options = _fit_arguments(**{name: given.pop(name) for name in shared})
        command(options=options, **given)

    run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *shared.values())}
    return run


def key_values(pairs: list[str] | None, option: str) -> dict[str, str]:
    for pair in pairs or []:
        if "=" not in pair:
            raise InputError(f'{option} takes KEY=VALUE, not "{pair}".')
    return dict(pair.split("=", 1) for pair in pairs or [])


def _read_settings(path: Path | None) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} cannot be read as a JSON object of settings: {error}") from None

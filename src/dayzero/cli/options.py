"""Options that several commands share, declared once."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dayzero.errors import InputError

STORE_HELP = "An SQLite file or a postgresql:// URL."
_LOG_HELP = "The log: user, item, time, and perhaps label, rating or type. A file, folder, quoted glob or URL."
# Tables are named by `str`, as a `Path` would turn s3://bucket into s3:/bucket.
Log = Annotated[str, Argument(help=_LOG_HELP)]
Events = Annotated[str | None, Argument(help=f"{_LOG_HELP} Optional with --store.")]
Store = Annotated[str | None, Option(metavar="FILE_OR_URL", help=f"Read a store's log too. {STORE_HELP}")]
UsualStore = Annotated[str, Option(metavar="FILE_OR_URL", envvar="DAYZERO_STORE", help=STORE_HELP)]
Model = Annotated[Path, Argument(help="A model file from `dayzero fit`.")]
NewItems = Annotated[str | None, Option(metavar="FILE", help="Items to add first.")]
NewUsers = Annotated[str | None, Option(metavar="FILE", help="Users' features to add first.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Write a page with charts.")]
Slices = Annotated[bool, Option("--slices", help="Also print the main figure for each group of rows.")]
TestFrom = Annotated[str | None, Option(metavar="TIME", help="Where the test starts. Default: the last fifth.")]


def running(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Running")


TempDir = Annotated[Path | None, running("FOLDER", "Where a large log is sorted. Default: the system's.")]
Device = Annotated[str, running("auto|cpu|cuda", "Where networks train. auto takes a GPU if there is one.")]
Workers = Annotated[int | None, running("N", "Spread the work over this many Ray workers.")]
RayAddress = Annotated[str | None, running("HOST:PORT", "The Ray cluster. Default: start one on this machine.")]

Command = Callable[..., None]
_NOT_SETTINGS = {
    *("events", "items", "users", "store", "model", "models", "until", "test", "test_from", "output", "predictions"),
    *("budget", "trials", "checkpoint", "temp_dir", "device", "workers", "ray_address"),
}


def _data(metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Data")


def _training(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Training")


def _data_arguments(
    items: Annotated[str | None, _data("FILE", "One row for each item: its id and any features.")] = None,
    users: Annotated[str | None, _data("FILE", "One row for each user: its id and any features.")] = None,
    context: Annotated[list[str] | None, _data("COLUMN", "An events column known when the item is shown.")] = None,
    column: Annotated[list[str] | None, _data("ROLE=NAME", "Which column is the user, item, time, label...")] = None,
    kind: Annotated[
        list[str] | None, _data("COLUMN=KIND", "text, category, tags, number, time, vector, ignore.")
    ] = None,
    keep: Annotated[list[str] | None, _data("RULE", "Read only the events that pass, such as 'quantity>0'.")] = None,
    positive: Annotated[str | None, _data("RULE", "What a like is: 'rating>=4', 'type in cart,purchase'.")] = None,
    funnel: Annotated[
        bool | None, _data(None, "Whether a like joins the view before it. Default: as the log shows.")
    ] = None,
    likes_only: Annotated[bool | None, _data(None, "Read the log as actions. Scores then only rank.")] = None,
    weight: Annotated[list[str] | None, _data("TYPE=N", "What a type of action is worth. Default: 1.")] = None,
    live_window: Annotated[str | None, _data("DURATION", "For actions: how long an item stays live.")] = None,
    label_delay: Annotated[str | None, _data("DURATION", "How late outcomes are known, such as 10m.")] = None,
    time_format: Annotated[str | None, _data("FORMAT", "How times are spelled, such as '%d/%m/%Y'.")] = None,
    encoding: Annotated[str | None, _data("NAME", "The encoding of text files. Default: UTF-8.")] = None,
    text_encoder: Annotated[str | None, _data("MODEL", "A sentence-transformers model or folder.")] = None,
) -> dict[str, Any]:
    given = {name: value for name, value in locals().items() if value is not None}
    for singular in ("column", "kind", "weight"):
        if singular in given:
            given[f"{singular}s"] = key_values(given.pop(singular), f"--{singular}")
    return given


def _training_arguments(
    validate_from: Annotated[
        str | None, _training("TIME", "Stop by the rows from here. Default: the last tenth.")
    ] = None,
    settings: Annotated[Path | None, _training("FILE", "Settings as JSON, such as `dayzero tune` writes.")] = None,
    set_: Annotated[list[str] | None, _training("KEY=VALUE", "One model setting, such as history=64.", "--set")] = None,
    seed: Annotated[int | None, _training("N", "Seeds every random choice. Default: 0.")] = None,
) -> dict[str, Any]:
    chosen = _read_settings(settings) | key_values(set_, "--set")
    if taken := chosen.keys() & _NOT_SETTINGS:
        raise InputError(f'"{taken.pop()}" is not a model setting. Give it as an option of its own.')
    given = {"validate_from": validate_from, "seed": seed}
    return chosen | {name: value for name, value in given.items() if value is not None}


def _with(*groups: Callable[..., dict[str, Any]]) -> Callable[[Command], Command]:
    """A decorator that gives a command these groups' options, which it receives together as `options`."""
    shared = {group: inspect.signature(group).parameters for group in groups}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            options: dict[str, Any] = {}
            for group, names in shared.items():
                options |= group(**{name: given.pop(name) for name in names})
            command(options=options, **given)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
        added = [each for parameters in shared.values() for each in parameters.values()]
        every = [each.replace(kind=each.KEYWORD_ONLY) for each in own + added]
        run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in every}
        return run

    return decorate


with_data_options = _with(_data_arguments)
with_fit_options = _with(_data_arguments, _training_arguments)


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

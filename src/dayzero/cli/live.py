"""The commands that work with a store."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dayzero as dz
from dayzero.cli.commands import check_page, show_report
from dayzero.cli.options import (
    STORE_HELP,
    AsJson,
    Device,
    Html,
    Log,
    Model,
    NewItems,
    NewUsers,
    Slices,
    Store,
    TempDir,
    UsualStore,
    with_data_options,
)
from dayzero.errors import InputError

_SHORTEST_KEY = 16
_SERVE_STORE_HELP = f"{STORE_HELP} Default: the one beside the model that it belongs with, or else MODEL.db."


@with_data_options
def import_(
    events: Log,
    options: dict[str, Any],
    store: Annotated[str, Option(metavar="FILE_OR_URL", help=STORE_HELP)],
    temp_dir: TempDir = None,
) -> None:
    """Seed a store from files. Events that were imported before are skipped."""
    print(json.dumps(dz.import_log(events, store=store, temp_dir=temp_dir, **options)))


def compare(
    models: Annotated[list[Path], Argument(help="Two or more model files. The first is the baseline.")],
    events: Annotated[str | None, Option(metavar="FILE", help="A log that goes on past the models' newest.")] = None,
    store: Store = None,
    items: NewItems = None,
    users: NewUsers = None,
    html: Html = None,
    slices: Slices = False,
    as_json: AsJson = False,
    temp_dir: TempDir = None,
) -> None:
    """Replay saved models on the events that none of them has learned."""
    check_page(html, inputs=[*models, events, store, items, users])
    report = dz.compare(models, events=events, store=store, items=items, users=users, temp_dir=temp_dir)
    show_report(report, html, slices, as_json)


def retrain(
    model: Model,
    store: UsualStore,
    events: Annotated[str | None, Argument(help="The history, if the store lacks it.")] = None,
    items: Annotated[str | None, Option(metavar="FILE", help="The items, if the store lacks them.")] = None,
    users: Annotated[str | None, Option(metavar="FILE", help="The users, if the store lacks them.")] = None,
    as_json: AsJson = False,
    temp_dir: TempDir = None,
    device: Device = "auto",
) -> None:
    """Refit a model as it was fitted, and replace its file if the new one is no worse. Keeps MODEL.previous."""
    result = dz.retrain(model, store=store, events=events, items=items, users=users, temp_dir=temp_dir, device=device)
    if as_json:
        print(json.dumps(result._asdict() | {"report": result.report and result.report.to_dict()}, indent=2))
    else:
        print(result.message)


def serve(
    model: Model,
    store: Annotated[str | None, Option(metavar="FILE_OR_URL", envvar="DAYZERO_STORE", help=_SERVE_STORE_HELP)] = None,
    host: Annotated[str, Option(help="Any address but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    api_key_file: Annotated[Path | None, Option(metavar="FILE", help="Holds the key. Or set DAYZERO_API_KEY.")] = None,
    label_window: Annotated[
        str | None,
        Option(metavar="DURATION", help="How long an impression waits for a like. Default: the label delay, or 10m."),
    ] = None,
    expire_after: Annotated[str | None, Option(metavar="DURATION", help="Stop offering items older than this.")] = None,
    idle_after: Annotated[str | None, Option(metavar="DURATION", help="Users idle this long leave memory.")] = None,
    snapshot_every: Annotated[int, Option(min=1, metavar="RECORDS", help="The most that a restart replays.")] = 500_000,
    retrain_every: Annotated[str | None, Option(metavar="DURATION", help="Run `dayzero retrain` this often.")] = None,
    force: Annotated[bool, Option("--force", help="Start with a model file that a swap has refused.")] = False,
) -> None:
    """Serve a model over HTTP, with a durable log. Replace the model file to swap in a new one."""
    from dayzero.server.serving import serve

    settings = {
        "label_window": label_window,
        "expire_after": expire_after,
        "idle_after": idle_after,
        "snapshot_every": snapshot_every,
        "force": force,
    }
    serve(model, store or None, host, port, _api_key(api_key_file), settings, retrain_every)


def _api_key(file: Path | None) -> str | None:
    try:
        key = file.read_text().strip() if file else os.environ.get("DAYZERO_API_KEY")
    except (OSError, UnicodeError):
        raise InputError("The file given by --api-key-file cannot be read.") from None
    if key is not None and len(key) < _SHORTEST_KEY:
        raise InputError(f"The API key needs at least {_SHORTEST_KEY} characters. Try: openssl rand -hex 24")
    return key

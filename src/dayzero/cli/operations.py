"""The commands that look after a store."""

from pathlib import Path
from typing import Annotated

from rich import box
from rich.table import Column, Table
from typer import Argument, Option

import dayzero as dz
from dayzero.base.files import check_writable, replacing
from dayzero.cli.options import STORE_HELP, AsJson, UsualStore
from dayzero.cli.printing import console

Store = Annotated[str, Argument(envvar="DAYZERO_STORE", help=STORE_HELP)]


def backup(store: Store, output: Annotated[str, Option("--output", "-o", metavar="FILE")]) -> None:
    """Copy a store to one private file, as it is at one moment. Servers may go on writing."""
    dz.backup(store, output)
    print(f"Wrote {output}.")


def restore(
    file: Annotated[Path, Argument(help="A file from `dayzero backup`.")],
    store: UsualStore,
) -> None:
    """Make a new store from a backup. It never replaces one."""
    dz.restore(file, store=store)
    print(f"Restored {file}.")


def prune(
    store: Store,
    older_than: Annotated[str, Option(metavar="DURATION", help="An age by the clock, of 30d or more.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Only count them.")] = False,
) -> None:
    """Drop a store's old events for good. Servers may go on writing."""
    count = dz.prune(store, older_than=older_than, dry_run=dry_run)
    print(f"{'Would drop' if dry_run else 'Dropped'} {count:,} events.")


def report(
    store: Store,
    since: Annotated[str, Option(metavar="DURATION", help="How far back to go.")] = "7d",
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Click-through for each model version and experiment label, from a store's impressions."""
    from pydantic_core import to_json

    from dayzero.evaluation.live_tables import COLUMNS, tables_of
    from dayzero.evaluation.page import live_page

    check_writable(html, [store])
    results = dz.live_report(store, since)
    if html:
        with replacing(html) as draft:
            draft.write_text(live_page(results), "utf-8")
    if as_json:
        print(to_json(results).decode())
        return
    terminal = console()
    terminal.print(results.verdict)
    for heading, rows in tables_of(results).items():
        table = Table(*(Column(name, overflow="fold") for name in (heading, *COLUMNS)), box=box.SIMPLE)
        for row in rows:
            table.add_row(*row)
        terminal.print(table)

"""The command line: parse, call, print. Heavy imports wait until a command runs."""

import logging
import sys

from typer import Typer

from dayzero.cli import commands, live, operations, surfaces
from dayzero.errors import DayzeroError

app = Typer(
    help="Rank items that nobody has seen yet, from a plain log of impressions, actions or ratings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    commands.demo,
    commands.fit,
    commands.evaluate,
    commands.tune,
    commands.predict,
    commands.recommend,
    commands.explain,
    commands.inspect,
    surfaces.similar,
    surfaces.audience,
    live.import_,
    live.serve,
    live.compare,
    live.retrain,
    operations.report,
    operations.backup,
    operations.restore,
    operations.prune,
):
    app.command(command.__name__.removesuffix("_"))(command)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logger = logging.getLogger("dayzero")
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="dayzero")
    except DayzeroError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)

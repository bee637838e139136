"""The command line: parse, call, print. Heavy imports wait until a command runs."""

import logging
import sys

from dayzero.cli.commands import app
from dayzero.errors import DayzeroError


def main() -> None:
    logger = logging.getLogger("dayzero")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="dayzero")
    except DayzeroError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)

"""The `freshrank` command: wiring only. Commands import what they need, so that `--help` is quick."""

import io
import sys

from freshrank.errors import FreshrankError


def main() -> None:
    from freshrank.cli.commands import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an id may not fit the terminal's encoding
    try:
        app()
    except FreshrankError as error:
        sys.exit(f"freshrank: {error}")

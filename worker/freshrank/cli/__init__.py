"""The `freshrank` command: wiring only. Commands import what they need, so that `--help` is quick."""

import sys

from freshrank.errors import FreshrankError


def main() -> None:
    from freshrank.cli.commands import app

    try:
        app()
    except FreshrankError as error:
        sys.exit(f"freshrank: {error}")

"""Writes the tables of settings.md from the code: `make docs`."""

import json
import re
from pathlib import Path

from freshrank.settings import FieldMapping, ModelSettings, Settings

PAGE = Path(__file__).with_name("settings.md")
HEAD = "| setting | default | meaning |\n|---|---|---|\n"


def row(name):
    field = Settings.model_fields[name]
    empty = field.default in (None, [], {}, FieldMapping())
    default = (
        "[see Events](events.md)"
        if name == "type_weights"
        else ""
        if empty
        else f"`{json.dumps(field.default)}`"
    )
    return f"| `{name}` | {default} | {' '.join(field.description.split())} |\n"


def page():
    of_model = list(ModelSettings.model_fields)
    tables = iter([[name for name in Settings.model_fields if name not in of_model], of_model])
    return re.sub(
        r"(?m)(^\|.*\n)+", lambda _: HEAD + "".join(map(row, next(tables))), PAGE.read_text("utf-8")
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

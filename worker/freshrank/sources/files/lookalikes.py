"""What a file's first records give away: that its times or ratings would be misread or lost in silence."""

import re
import time
from collections.abc import Sequence
from datetime import date

from freshrank.errors import BadEvent, FreshrankError
from freshrank.sources.files.columns import plain
from freshrank.sources.layout import Record
from freshrank.sources.times import AmbiguousDate, as_time

_YEAR_1990 = 631152000
_YEAR = 365 * 86400
# Valid as epoch times, but far more likely to be something else.
_LOOKALIKES = {
    "a spreadsheet's day number": re.compile(r"[34]\d{4}([.,]\d+)?"),
    "a date without separators": re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?"),
}
_RATING_NAMES = re.compile(r"score|overall|rate|(user|book|movie|star|review)(rating|score)|ratingvalue")


def check_times(times: Sequence[object]) -> None:
    texts = _texts(times)
    for meaning, pattern in _LOOKALIKES.items():
        if texts and all(map(pattern.fullmatch, texts)):
            raise FreshrankError(f"ts {texts[0]!r} looks like {meaning}: write times like 2024-01-31 09:30")


def check_unused(name: str, records: Sequence[Record], missing: Sequence[str]) -> None:
    """Raise if a column that is not read looks like one of the fields that have none."""
    texts = _texts([record.get(name) for record in records])
    looks_like = {
        "ts": not plain(name).endswith("id") and 2 * sum(map(is_recent_time, texts)) > len(texts),
        "rating": bool(texts and _RATING_NAMES.fullmatch(plain(name))),
    }
    for field in missing:
        if looks_like.get(field):
            raise FreshrankError(
                f"column {name[:40]!r} ({texts[0][:40]!r}) looks like a {field.replace('ts', 'time')}: "
                f"name it with --{field}-column, or give --{field}-column '' to do without"
            )


def is_recent_time(text: str) -> bool:
    try:
        return _YEAR_1990 < (as_time(text) or 0) < time.time() + _YEAR
    except BadEvent as error:
        return isinstance(error, AmbiguousDate)


def _texts(values: Sequence[object]) -> list[str]:
    return [text for v in values if isinstance(v, str | int | float | date) and (text := str(v).strip())]

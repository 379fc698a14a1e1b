"""Which of a file's columns holds which field of an event."""

import re
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache

from freshrank.errors import BadEvent, FreshrankError
from freshrank.sources.times import AmbiguousDate, as_time

# In the order of `to_event`'s arguments. Letter case, spaces and punctuation in a name do not count.
USUAL_NAMES = {
    "user": "userid uid username customer customerid visitor visitorid personid",
    "item": "itemid movie movieid product productid article articleid contentid bookid sku stockcode",
    "type": "event eventtype eventname action behavior behaviortype interaction interactiontype feedbacktype",
    "rating": "ratings stars",
    "ts": "timestamp time date datetime eventtime eventtimestamp createdat invoicedate",
    "id": "eventid messageid",
}
RATING, TS = map(list(USUAL_NAMES).index, ("rating", "ts"))
_FIELDS = {name: field for field, names in USUAL_NAMES.items() for name in (field, *names.split())}
_YEAR_1990 = 631152000
_YEAR = 365 * 86400
# Valid as epoch times, but far more likely to be something else.
_LOOKALIKES = {
    "a spreadsheet's day number": re.compile(r"[34]\d{4}([.,]\d+)?"),
    "a date without separators": re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?"),
}


def is_header(names: Sequence[str]) -> bool:
    return {"user", "item"} <= {_FIELDS.get(_plain(name)) for name in names}


def no_header(names: Sequence[str]) -> FreshrankError:
    found = ", ".join(repr(name.strip()[:30]) for name in names[:20])
    return FreshrankError(f"columns named user and item are needed, but the file has {found}")


@lru_cache(maxsize=64)
def find_columns(names: tuple[str, ...]) -> tuple[str | None, ...]:
    """For each field, the name of its column or None. A field's own name beats its other usual names."""
    columns = []
    for field in USUAL_NAMES:
        matches = [name for name in names if _plain(name) == field]
        matches = matches or [name for name in names if _FIELDS.get(_plain(name)) == field]
        if len(matches) > 1:
            raise BadEvent(
                f"both {matches[0]!r} and {matches[1]!r} could be the {field}: name only one {field}"
            )
        columns.append(matches[0] if matches else None)
    return tuple(columns)


def check_sample(records: Sequence[Mapping[str, object]]) -> None:
    """Stop on a file whose first records show that it would lose its times or ratings in silence."""
    names = list(dict.fromkeys(name for record in records for name in record))
    fields = {_FIELDS.get(_plain(name)) for name in names}
    for name in names:
        cells = [record.get(name) for record in records]
        values = [
            text for cell in cells if isinstance(cell, str | int | float) and (text := str(cell).strip())
        ]
        if not values:
            continue
        field, column = _FIELDS.get(_plain(name)), f"column {name[:40]!r} ({values[0][:40]!r})"
        if field == "ts":
            for meaning, pattern in _LOOKALIKES.items():
                if all(map(pattern.fullmatch, values)):
                    raise FreshrankError(f"{column} looks like {meaning}: write times like 2024-01-31 09:30")
        elif field is None and not _plain(name).endswith("id"):
            if "ts" not in fields and 2 * sum(map(_is_recent_time, values)) > len(values):
                raise FreshrankError(f"{column} looks like a time: name it ts, or remove it")
            if "rating" not in fields and _plain(name) in ("score", "userrating", "ratingvalue", "overall"):
                raise FreshrankError(f"{column} looks like a rating: name it rating, or remove it")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_recent_time(text: str) -> bool:
    try:
        return _YEAR_1990 < (as_time(text) or 0) < time.time() + _YEAR
    except BadEvent as error:
        return isinstance(error, AmbiguousDate)

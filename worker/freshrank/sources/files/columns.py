"""Which of a file's columns holds which field, by their names."""

import re
from collections.abc import Mapping, Sequence

from freshrank.errors import BadEvent

# After a field's own name, each text is tried in turn. Letter case, spaces and punctuation do not count.
UsualNames = Mapping[str, Sequence[str]]

_ITEM = "itemid movie movieid product productid article articleid contentid bookid sku stockcode"
EVENT_NAMES: UsualNames = {
    "user": ["userid uid username customer customerid visitor visitorid personid reviewerid"],
    "item": [_ITEM, "clickarticleid asin isbn"],
    "type": [
        "event eventtype eventname action behavior behaviortype interaction interactiontype feedbacktype"
    ],
    "rating": ["ratings stars"],
    "ts": ["timestamp time date datetime eventtime eventtimestamp createdat invoicedate", "clicktimestamp"],
    "id": ["eventid messageid"],
}
PRODUCT_NAMES: UsualNames = {
    "item": [f"{_ITEM} id", "asin isbn"],
    "title": ["name productname itemname producttitle itemtitle movietitle booktitle", "description"],
    "categories": ["category genres genre", "categoryname productcategory", "categoryid", "tags"],
    "available": ["isavailable availability instock isinstock", "active isactive enabled", "stock"],
    "repeatable": ["isrepeatable"],
}


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def candidates(field: str, usual: UsualNames, names: Sequence[str]) -> list[str]:
    """The names that are most likely to be this field's."""
    for spellings in (field, *usual[field]):
        if matches := [name for name in names if plain(name) in spellings.split()]:
            return matches
    return []


def find_column(field: str, usual: UsualNames, names: Sequence[str], fix: str) -> str | None:
    matches = candidates(field, usual, names)
    if len(matches) > 1:
        raise BadEvent(f"both {matches[0].strip()!r} and {matches[1].strip()!r} could be the {field}: {fix}")
    return matches[0] if matches else None


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name.strip()[:30]) for name in names[:30])

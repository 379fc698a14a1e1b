"""Catalogue entries from Kafka messages."""

from pathlib import Path

import msgspec

from freshrank.errors import BadEvent
from freshrank.events import as_id
from freshrank.products import Product
from freshrank.sources.mapping import decode_json
from freshrank.sources.survey import Skipped

_OBJECT = msgspec.json.Decoder(dict[str, object])


def decode_product(value: bytes | None, key: bytes | None = None) -> Product:
    """A JSON entry, whose item may be the message's key. A null value deletes, so it hides the item.

    >>> decode_product(b'{"title": "Tent", "categories": ["camping", 7]}', b"i9")
    Product(item='i9', title='Tent', categories=['camping', '7'], available=None, repeatable=None)
    """
    fields = {"available": False} if value is None else decode_json(value, _OBJECT)
    item = as_id(fields.get("item", key and key.decode(errors="surrogateescape")), "item")
    if isinstance(categories := fields.get("categories"), list):
        fields = {**fields, "categories": [as_id(category, "categories") for category in categories]}
    try:
        return msgspec.convert({**fields, "item": item}, Product)
    except msgspec.ValidationError as error:
        raise BadEvent(str(error)) from None


def read_products(path: Path) -> tuple[list[Product], list[Skipped]]:
    """The entries of a JSON Lines file."""
    return [decode_product(line) for line in path.read_bytes().splitlines() if line.strip()], []

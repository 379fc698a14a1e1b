"""From a record's raw values to an `Event`: the one conversion behind Kafka messages and files."""

import re
from math import isfinite
from reprlib import repr as brief
from typing import Any, TypeVar

import msgspec

from freshrank.errors import BadEvent
from freshrank.events import Event, as_id
from freshrank.settings import Settings
from freshrank.sources.times import as_time

MAX_RECORD_SIZE = 2**20
MAX_TYPE_LENGTH = 64
OVERSIZE = "larger than the limit of 1 MB"

# Not three zeros: 1.000 and 1,000 may be a thousand.
_SAVED_AS_FLOAT = re.compile(r"(0|-?[1-9]\d*)[.,]00?|\d(?:[.,]\d+)?[eE]\+\d+")
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,(\d\d?|\d{4,})\s*")

T = TypeVar("T")


class _Message(msgspec.Struct, gc=False):
    user: object = None
    item: object = None
    type: object = None
    rating: object = None
    ts: object = None
    id: object = None


_MESSAGE = msgspec.json.Decoder(_Message)


class Mapper:
    """Turns records into events. Whatever the record, the only error is `BadEvent`.

    One record may hold many events, or rightly none.

    >>> Mapper(Settings()).from_json(b'{"user": 42, "item": "i9", "rating": "4", "ts": 1700000000000}')
    [Event(user='42', item='i9', type='rating', rating=4.0, ts=1700000000.0, id=None)]
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def from_json(self, value: bytes | None, topic: str | None = None) -> list[Event]:
        if value is None:
            raise BadEvent("the value is null (a tombstone)")
        raw = decode_json(value, _MESSAGE)
        return [to_event(raw.user, raw.item, raw.type, raw.rating, raw.ts, raw.id)]

    def from_record(self, record: dict[str, Any], topic: str | None = None) -> list[Event]:
        return [to_event(*map(record.get, Event.__struct_fields__))]


def to_event(user: object, item: object, kind: object, rating: object, ts: object, id: object) -> Event:
    """The event with these values, each one text, a number or None. Empty text counts as None."""
    return Event(
        _as_id(user, "user"),
        _as_id(item, "item"),
        "" if kind is None else _as_type(kind),
        None if rating is None or rating == "" else _as_rating(rating),
        as_time(ts),
        None if id is None or id == "" else _as_id(id, "id"),
    )


def decode_json(value: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """One JSON object, or a `BadEvent` that says what the bytes are instead."""
    if len(value) > MAX_RECORD_SIZE:
        raise BadEvent(OVERSIZE)
    try:
        return decoder.decode(value)
    except RecursionError:
        raise BadEvent("the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadEvent(_diagnose(value, str(error))) from None


def _diagnose(value: bytes, error: str) -> str:
    if not value.strip():
        return "the value is empty"
    if re.search("[\0-\x08\x0e-\x1f\ufffd]", value.decode(errors="replace")):
        return "binary data, not JSON in UTF-8"
    if error.startswith("Expected `object`"):
        return f"not a JSON object: {error}"
    if "truncated" in error:
        return "the JSON is cut off"
    if re.search(rb":\s*-?(NaN|Infinity)", value):
        return "NaN and Infinity are not valid JSON"
    return f"not valid JSON: {error}"


def id_in_cell(text: str, field: str) -> str:
    """A CSV cell has no type, so 42.0 there is taken for the 42 that a float column has saved."""
    number = None if text.isalnum() else _SAVED_AS_FLOAT.fullmatch(text)
    if number is None:
        return text
    if number[1] is None or abs(float(number[1])) >= 2**53:
        raise BadEvent(f"{field} {text:.40} was saved as a float and may have lost digits: save ids as text")
    return number[1]


def _as_id(value: object, field: str) -> str:
    if type(value) is str:
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, list | dict):
        raise BadEvent(f"{field} {brief(value)} is not text or an integer")
    return as_id(value, field)


def _as_type(value: object) -> str:
    if type(value) is not str:
        value = _as_id(value, "type")
    name = value.strip().lower()
    if len(name) > MAX_TYPE_LENGTH:
        raise BadEvent(f"type is longer than {MAX_TYPE_LENGTH} characters")
    return name


def _as_rating(value: object) -> float | None:
    if type(value) is str:
        if value.isspace():
            return None
        if "," in value and _DECIMAL_COMMA.fullmatch(value):
            value = value.replace(",", ".")
    # float() alone would take true for 1 and "4_5" for 45.
    if type(value) is float or type(value) is int or (type(value) is str and "_" not in value):
        try:
            if isfinite(rating := float(value)):
                return rating
        except (ValueError, OverflowError):
            pass
    raise BadEvent(f"rating {brief(value)} is not a finite number, such as 4.5")

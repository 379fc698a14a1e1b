"""A user's record in bytes: an 8-byte version, then a MessagePack `Record`.

The version is a hash of the rest, so equal versions mean equal records even after Redis has lost writes.
"""

import secrets
from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import isnan

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from freshrank.events import Event
from freshrank.model.history import appraise_all
from freshrank.model.items import Items, key_of, type_key
from freshrank.model.jit import Array
from freshrank.model.model import Model
from freshrank.model.tables import ENTRY
from freshrank.model.users import Users
from freshrank.store.names import ITEM_KEY, TYPE_KEY, item_rows, names_of, type_rows
from freshrank.store.store import Store

VERSION_SIZE = 8
STORED_ENTRY = np.dtype(
    [("ts", "<f8"), ("key", "<u8"), ("item", ITEM_KEY), ("rating", "<f4"), ("type", TYPE_KEY)]
)
HALF = np.dtype("<f2")
RATING_FIELDS = "rating_p", "rating_p_drift", "rating_b"


class Record(msgspec.Struct, array_like=True, gc=False):
    generation: int = -1  # of the item tables that the vectors fit; negative for none
    p: bytes = b""  # empty stands for zeros
    rating_side: bytes = b""  # the RATING_FIELDS, likewise
    history: bytes = b""  # STORED_ENTRY, oldest first
    ids: tuple[str, ...] = ()  # of the events that came with one; an entry's key is the hash of its id


_decode = msgspec.msgpack.Decoder(Record).decode
_encode = msgspec.msgpack.Encoder().encode


def parse(blob: bytes) -> Record:
    """No bytes stand for a user who has no record yet."""
    return _decode(blob[VERSION_SIZE:]) if blob else Record()


def seal(record: Record) -> bytes:
    body = _encode(record)
    return xxh3_64_digest(body) + body


def unpack(store: Store, items: Items, blobs: Mapping[str, bytes]) -> Model:
    """A model of these users, in this order, over `items`."""
    records = [parse(blob) for blob in blobs.values()]
    stored = np.frombuffer(b"".join([record.history for record in records]), STORED_ENTRY)
    entries = np.zeros(len(stored), ENTRY)
    for field in ("ts", "key", "rating"):
        entries[field] = stored[field]
    entries["item"] = item_rows(store, items, stored["item"])
    entries["type"] = type_rows(store, items, stored["type"])

    users = Users(items.shapes.user)
    users.add(blobs)
    users.set_histories(entries, np.array([len(r.history) for r in records], np.int64) // stored.itemsize)
    with items.lock:
        appraise_all(items.tables, users.rows, entries)

    # Vectors of another generation are left behind unread.
    current = {row: record for row, record in enumerate(records) if _fits(record, items)}
    users.rows["folded"][list(current)] = True
    _set_vectors(users.rows, ("p",), {row: r.p for row, r in current.items() if r.p})
    _set_vectors(
        users.rows, RATING_FIELDS, {row: r.rating_side for row, r in current.items() if r.rating_side}
    )
    return Model.over(items, users)


def pack(model: Model, before: Mapping[str, bytes], events: Iterable[Event]) -> dict[str, bytes]:
    """The records of a model that `unpack` made from `before`, after it has learned `events`."""
    items, users = model.items, model.users
    rows = users.rows[: len(users)]
    entries = users.entries[users.places(np.arange(len(users)))[1]]
    stored = np.empty(len(entries), STORED_ENTRY)
    for field in ("ts", "key", "rating"):
        stored[field] = entries[field]
    stored["item"] = items.keys[entries["item"]]
    stored["type"] = np.array([type_key(name) for name in items.type_rows], TYPE_KEY)[entries["type"]]
    all_histories = stored.tobytes()
    ends = (np.cumsum(rows["length"]) * stored.itemsize).tolist()
    histories = [all_histories[start:end] for start, end in pairwise([0, *ends])]

    ids = {user: dict.fromkeys(parse(blob).ids) for user, blob in before.items()}
    for event in events:
        if event.id is not None:
            ids[event.user][event.id] = None

    blobs = {}
    sides = zip(before, _vectors(rows, ("p",)), _vectors(rows, RATING_FIELDS), histories, strict=True)
    for user, p, rating_side, history in sides:
        blobs[user] = seal(Record(items.generation, p, rating_side, history, tuple(ids[user])))
    return blobs


def join(*blobs: bytes) -> bytes:
    """One record with the events of all, each once. It has no vectors, so its first reader folds it.

    Its version is always new, so of two merges in opposite directions only one can go on to delete.
    """
    parts = [parse(blob) for blob in blobs]
    stored = np.frombuffer(b"".join(part.history for part in parts), STORED_ENTRY)
    _, firsts = np.unique(stored[["key", "item", "type"]], return_index=True)
    distinct = stored[np.sort(firsts)]
    history = distinct[np.argsort(distinct["ts"], kind="stable")]
    return seal(
        Record(
            -1 - secrets.randbits(62),
            history=history.tobytes(),
            ids=tuple({id: None for part in parts for id in part.ids}),
        )
    )


def count(blob: bytes) -> int:
    """Of the events in a record."""
    return len(parse(blob).history) // STORED_ENTRY.itemsize


def events_of(store: Store, user: str, blob: bytes) -> list[Event]:
    record = parse(blob)
    stored = np.frombuffer(record.history, STORED_ENTRY)
    id_of = {key_of(id): id for id in record.ids}
    columns = (
        names_of(store, stored["item"].copy()),
        names_of(store, stored["type"].copy()),
        map(float, stored["rating"].astype(str)),  # the shortest decimal: 4.1, not 4.0999999
        stored["ts"].tolist(),
        stored["key"].tolist(),
    )
    return [
        Event(user, item, kind, None if isnan(rating) else rating, ts, id_of.get(key))
        for item, kind, rating, ts, key in zip(*columns, strict=True)
    ]


def _fits(record: Record, items: Items) -> bool:
    # By length too: a reader may not have noticed yet that Redis was emptied and numbers began again.
    k, rating_k = items.settings.factors, items.settings.rating_factors
    return (
        record.generation == items.generation
        and len(record.p) in (0, HALF.itemsize * k)
        and len(record.rating_side) in (0, HALF.itemsize * (2 * rating_k + 2))
    )


def _vectors(rows: Array, fields: tuple[str, ...]) -> list[bytes]:
    """Each row's fields as half floats, or no bytes where all are zero."""
    matrix = np.hstack([rows[field] for field in fields])
    used = np.flatnonzero(matrix.any(axis=1))
    vectors = np.full(len(rows), b"", object)
    vectors[used] = matrix[used].astype(HALF).view(f"V{HALF.itemsize * matrix.shape[1]}")[:, 0].tolist()
    return list(vectors)


def _set_vectors(rows: Array, fields: tuple[str, ...], vectors: dict[int, bytes]) -> None:
    if vectors:
        stored = np.frombuffer(b"".join(vectors.values()), [(f, HALF, rows.dtype[f].shape) for f in fields])
        for field in fields:
            rows[field][list(vectors)] = stored[field]

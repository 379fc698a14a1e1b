"""Stored bytes refer to items and event types by a hash of the name. This is the way back."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from freshrank.errors import FreshrankError
from freshrank.model.items import Items, key_of
from freshrank.model.jit import Array
from freshrank.store.store import Store

ITEM_KEY, TYPE_KEY = np.dtype("<u8"), np.dtype("<u4")
CHUNK = 10_000


def type_key(name: str) -> int:
    return key_of(name) % 2**32


def save_names(store: Store, items: Iterable[str], types: Iterable[str]) -> None:
    """Call before storing anything that refers to them. Nothing is cached, since Redis may lose writes."""
    names = {key_of(name).to_bytes(ITEM_KEY.itemsize, "little"): name for name in items}
    names |= {type_key(name).to_bytes(TYPE_KEY.itemsize, "little"): name for name in types}
    if names:
        store.client.hset(store.keys.names, mapping=names)


def names_of(store: Store, keys: Array) -> list[str]:
    """The name of each key in an array of `ITEM_KEY` or of `TYPE_KEY`."""
    fields = keys.view(f"V{keys.itemsize}").tolist()
    chunks = (fields[start : start + CHUNK] for start in range(0, len(fields), CHUNK))
    names = list(chain.from_iterable(store.client.hmget(store.keys.names, chunk) for chunk in chunks))
    if None in names:
        raise FreshrankError(f"{store.keys.names} has lost entries: was the key deleted or evicted?")
    return [name.decode() for name in names]


def item_rows(store: Store, items: Items, keys: Array) -> Array:
    """The row of each key. Items that this process has not met yet get one."""
    distinct, inverse = np.unique(keys, return_inverse=True)
    listed, row_of = distinct.tolist(), items.row_of_key
    items.add(names_of(store, np.array([key for key in listed if key not in row_of], ITEM_KEY)))
    return np.array([row_of[key] for key in listed], np.int64)[inverse]


def type_rows(store: Store, items: Items, keys: Array) -> Array:
    distinct, inverse = np.unique(keys, return_inverse=True)
    known = {type_key(name): name for name in items.type_rows}
    unknown = [key for key in distinct.tolist() if key not in known]
    known.update(zip(unknown, names_of(store, np.array(unknown, TYPE_KEY)), strict=True))
    return np.array([items.add_type(known[key]) for key in distinct.tolist()], np.uint16)[inverse]

"""Generations of the item tables. A rebuild writes a new one aside, and one switch makes it current."""

import time

import msgspec
import numpy as np

from freshrank.errors import FreshrankError
from freshrank.model.items import Items
from freshrank.settings import ModelSettings
from freshrank.store.item_rows import pack_checkpoint, pack_rows
from freshrank.store.keys import FORMAT
from freshrank.store.store import Store

ROWS_AT_ONCE = 5_000


class Manifest(msgspec.Struct):
    number: int
    settings: dict[str, object]  # the generation's bytes mean what these say, whatever a process is told
    built_at: float
    events: int = 0  # in the histories that it was built from
    seconds: float = 0  # that the build took

    @property
    def model_settings(self) -> ModelSettings:
        return ModelSettings.of(**self.settings)


def current(store: Store) -> Manifest | None:
    store.check_format()
    number = store.client.hget(store.keys.meta, "generation")
    if number is None:
        return None
    return msgspec.json.decode(store.client.hget(store.keys.manifests, number), type=Manifest)


def align(store: Store, settings: ModelSettings) -> None:
    """Get ready to write: open generation 0 if there is none, and make every shard take the current one.

    From then on the shards refuse commits under any other.
    """
    if current(store) is None:
        _switch(store, Manifest(0, settings.model_dump(), time.time()), token="", shared=b"")
    # Shards first: a switch between the two reads then makes us write the newer number, not the older.
    taken = store.ask_shards(lambda redis, shard: redis.hget(shard.state, "generation"))
    number = store.client.hget(store.keys.meta, "generation")
    if set(taken) != {number}:
        store.ask_shards(lambda redis, shard: redis.hset(shard.state, "generation", number))


def reserve(store: Store) -> int:
    """A number for a new generation, listed so that what a dead rebuild has written is found again."""
    number: int = store.client.hincrby(store.keys.meta, "reserved")
    store.client.hset(store.keys.manifests, number, "")
    return number


def publish(store: Store, items: Items, manifest: Manifest, token: str) -> bytes:
    """Write the tables and switch to them, if `token` still holds the lease. Returns their feed's start."""
    keys, t = store.keys.generation(manifest.number), items.tables
    tables, rows = np.nonzero(t.wear)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        chunk = slice(start, start + ROWS_AT_ONCE)
        store.client.hset(keys.rows, mapping=pack_rows(items, tables[chunk], rows[chunk]))
    t.wear[:] = 0
    store.client.hset(keys.checkpoint, "state", pack_checkpoint(items))
    if place := _switch(store, manifest, token, t.shared.tobytes()):
        return place
    store.client.unlink(*keys)
    raise FreshrankError("the rebuild lost its lease, so it published nothing")


def drop_old(store: Store) -> None:
    """Delete all but the current generation and the one before. Call only under the lease."""
    kept = store.client.hmget(store.keys.meta, ["generation", "previous"])
    for number in set(store.client.hkeys(store.keys.manifests)).difference(kept):
        store.client.unlink(*store.keys.generation(int(number)))
        store.client.hdel(store.keys.manifests, number)


def mark_swept(store: Store, number: int) -> None:
    store.client.hset(store.keys.meta, "swept", number)


def last_swept(store: Store) -> int:
    """The newest generation that every user's stored list has been written from."""
    return int(store.client.hget(store.keys.meta, "swept") or 0)


def _switch(store: Store, manifest: Manifest, token: str, shared: bytes) -> bytes | None:
    keys, new = store.keys, store.keys.generation(manifest.number)
    place: bytes | None = store.scripts["switch"](
        [keys.meta, keys.manifests, keys.lease, new.feed, new.checkpoint],
        [FORMAT, manifest.number, msgspec.json.encode(manifest), token, shared],
    )
    return place

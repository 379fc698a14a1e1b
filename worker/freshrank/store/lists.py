"""Stored lists: JSON arrays of item ids that any language can GET."""

from collections.abc import Mapping

import msgspec

from freshrank.store.keys import SHARDS, by_shard
from freshrank.store.records import VERSION_SIZE
from freshrank.store.store import Store

_encode = msgspec.json.Encoder().encode


def write(store: Store, lists: Mapping[str, list[str]], records: Mapping[str, bytes]) -> None:
    """Write lists, and strike them off what is owed if the records that they came from still stand."""
    if not lists:
        return
    pipeline, prefix = store.pipeline(), store.keys.top_prefix
    # On its own: if Redis refuses the lists, they must stay owed.
    store.client.mset({prefix + user: _encode(items) for user, items in lists.items()})
    for shard, users in by_shard(lists).items():
        keys = store.keys.shards[shard]
        versions = [part for user in users for part in (user.encode(), records[user][:VERSION_SIZE])]
        store.scripts["settle"]([keys.users, keys.owed], versions, pipeline)
    pipeline.execute()


def write_trending(store: Store, items: list[str]) -> None:
    store.client.set(store.keys.trending, _encode(items))


def owed(store: Store, about: int) -> list[str]:
    """Some of the users whose lists are older than their records."""
    samples = store.ask_shards(lambda redis, shard: redis.srandmember(shard.owed, about // SHARDS + 1))
    return [user.decode() for sample in samples for user in sample]

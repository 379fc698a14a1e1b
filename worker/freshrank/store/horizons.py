"""A forgotten user's horizon: the time up to which nothing that they did may be stored again."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np

from freshrank.events import CLOCK_SKEW, FORGET, Event, key_of, spell_key
from freshrank.model.jit import Array
from freshrank.store.keys import by_shard
from freshrank.store.store import Store

VERSION = b"version"  # the one field of a `forgotten` hash that is no user's key
SCAN_SIZE = 2_000

# For each store and shard: the version of its `forgotten` hash as last read, and the times by user's key.
_copies: WeakKeyDictionary[Store, dict[int, tuple[str, dict[int, float]]]] = WeakKeyDictionary()


@dataclass
class Horizons:
    """When each of some users was forgotten. Only what they have done since may be stored."""

    times: dict[str, float]  # of those who were
    versions: dict[int, str]  # by shard, for a commit to check that this still holds

    def admit(self, users: Iterable[str], owners: Array, times: Array) -> Array:
        """Whether each event counts. One with no time, or a wrong one, may be an old one come again."""
        horizons = np.array([self.times.get(user, np.nan) for user in users])[owners]
        return np.asarray(np.isnan(horizons) | (horizons < times) & (times <= time.time() + CLOCK_SKEW))


def cached(store: Store, groups: Mapping[int, Iterable[str]]) -> Horizons:
    """For users by shard, and perhaps out of date: a commit checks that, and then calls `outdate`."""
    shared = _copies.setdefault(store, {})
    copies, found = shared.copy(), Horizons({}, {})  # another thread may outdate one meanwhile
    unknown, pipeline = groups.keys() - copies.keys(), store.pipeline()
    for shard in unknown:
        pipeline.hgetall(store.keys.shards[shard].forgotten)
    for shard, stored in zip(unknown, pipeline.execute(), strict=True):
        version = stored.pop(VERSION, b"").decode()
        shared[shard] = copies[shard] = version, {int(key): float(at) for key, at in stored.items()}
    for shard, users in groups.items():
        found.versions[shard], times = copies[shard]
        if times:
            found.times |= {user: times[key] for user in users if (key := key_of(user)) in times}
    return found


def read(store: Store, users: Iterable[str]) -> dict[str, float]:
    """The horizons of those of the users who have one, as Redis has them now."""
    groups, pipeline = by_shard(users), store.pipeline()
    for shard, names in groups.items():
        pipeline.hmget(store.keys.shards[shard].forgotten, [key_of(name) for name in names])
    pairs = zip(chain(*groups.values()), chain(*pipeline.execute()), strict=True)
    return {user: float(at) for user, at in pairs if at}


def outdate(store: Store, shard: int) -> None:
    _copies.get(store, {}).pop(shard, None)


def as_requests(store: Store) -> Iterator[Event]:
    """What restores every horizon, and names nobody."""
    for shard in store.keys.shards:
        for key, horizon in store.client.hscan_iter(shard.forgotten, count=SCAN_SIZE):
            if key != VERSION:
                yield Event(spell_key(int(key)), type=FORGET, ts=float(horizon))

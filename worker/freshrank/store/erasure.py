"""Users who go: forgotten on request, or expired after a long silence."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from sys import maxsize
from typing import Any

import numpy as np

from freshrank.events import CLOCK_SKEW, DAY, FORGET, Event, key_of, key_of_id, spell_key
from freshrank.model.jit import Array
from freshrank.settings import ModelSettings
from freshrank.store import dead_letters, lists, records, shards
from freshrank.store.keys import SHARDS, by_shard
from freshrank.store.store import Store

VERSION = b"version"  # the one field of a `forgotten` hash that is no user's key


@dataclass
class Horizons:
    """When each of some users was forgotten. Only what they have done since may be stored."""

    times: dict[str, float]  # of those who were
    versions: dict[int, str]  # by shard, for a commit to check that nobody has been forgotten meanwhile

    def admit(self, users: Iterable[str], owners: Array, times: Array) -> Array:
        """Whether each event counts. One with no time, or a wrong one, may be an old one come again."""
        horizons = np.array([self.times.get(user, np.nan) for user in users])[owners]
        return np.asarray(np.isnan(horizons) | (horizons < times) & (times <= time.time() + CLOCK_SKEW))


def horizons(store: Store, users: Iterable[str]) -> Horizons:
    groups, pipeline, found = by_shard(users), store.pipeline(), Horizons({}, {})
    for shard, names in groups.items():
        pipeline.hmget(store.keys.shards[shard].forgotten, [VERSION, *map(key_of, names)])
    for (shard, names), (version, *times) in zip(groups.items(), pipeline.execute(), strict=True):
        found.versions[shard] = (version or b"").decode()
        if any(times):
            found.times |= {name: float(at) for name, at in zip(names, times, strict=True) if at}
    return found


def forget(store: Store, requests: Iterable[Event]) -> int:
    """Erase all that each user did up to their request's time. Returns how many events that was.

    Doing it again changes nothing, so it finishes one that was interrupted.
    """
    erased, users = 0, set()
    for request in requests:
        user, now = request.user, time.time()
        at = now if request.ts is None else min(request.ts, now)
        users.add(user)
        while True:
            [blob] = shards.load(store, [user]).values()
            entries = records.entries_of(blob)
            # What came before the request may bear a later time, by another clock.
            horizon = entries["ts"][entries["ts"] <= at + CLOCK_SKEW].max(initial=at)
            if horizons(store, [user]).times.get(user, -np.inf) >= at:
                horizon = at
            later = entries[entries["ts"] > horizon]
            rest = blob if len(later) == len(entries) else records.reduced(blob, later)
            if _erase(store, store.client, user, blob, rest, horizon):
                erased += len(entries) - len(later)
                break
    if users:
        _drop_lists(store, users)
        for shard, letters in dead_letters.pages(store):
            if theirs := [letter.source for letter in letters if not users.isdisjoint(letter.users)]:
                dead_letters.amend(store, shard, dict.fromkeys(theirs))
    return erased


def requests(store: Store) -> Iterator[Event]:
    """What restores every horizon, and names nobody."""
    for shard in store.keys.shards:
        for key, horizon in store.client.hscan_iter(shard.forgotten, count=shards.SCAN_SIZE):
            if key != VERSION:
                yield Event(spell_key(int(key)), type=FORGET, ts=float(horizon))


def expire(store: Store, rules: ModelSettings, blobs: Mapping[str, bytes]) -> dict[str, bytes]:
    """Delete the users for whom no event has arrived in too long, and return the others."""
    oldest = time.time() - rules.user_retention_days * DAY if rules.user_retention_days else 0
    idle = [
        user
        for user, blob in blobs.items()
        if records.parse(blob).touched < oldest
        and (rules.expire_ratings or np.isnan(records.entries_of(blob)["rating"]).all())
    ]
    pipeline = store.pipeline()
    for user in idle:
        _erase(store, pipeline, user, blobs[user], b"")
    gone = {user for user, done in zip(idle, pipeline.execute(), strict=True) if done}
    _drop_lists(store, gone)
    return {user: blob for user, blob in blobs.items() if user not in gone}


def drop_orphans(store: Store) -> None:
    """A process that dies while it writes the list of a user who has just gone leaves it behind."""
    keys = store.client.scan_iter(f"{store.keys.top_prefix}*", shards.SCAN_SIZE)
    while users := [
        key.decode().removeprefix(store.keys.top_prefix) for key in islice(keys, shards.SCAN_SIZE)
    ]:
        _drop_lists(store, [user for user, blob in shards.load(store, users).items() if not blob])


def _erase(
    store: Store, client: Any, user: str, before: bytes, rest: bytes, horizon: float | None = None
) -> Any:
    key = key_of(user) if horizon is None else key_of_id(user)
    gone = len(records.entries_of(before)) - len(records.entries_of(rest))
    arguments: list[Any] = [user, before[: records.VERSION_SIZE], rest, gone]
    forgetting = [] if horizon is None else [key, float(horizon)]
    return store.scripts["erase"](store.keys.shards[key % SHARDS], arguments + forgetting, client)


def _drop_lists(store: Store, users: Iterable[str]) -> None:
    """The list of a user who has a record after all is then owed."""
    if nobody := dict.fromkeys(users, b""):
        lists.write(store, {user: [] for user in nobody}, nobody, catalogue_version=maxsize)

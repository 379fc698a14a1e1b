"""Users who go: forgotten on request, or expired after a long silence."""

import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from sys import maxsize
from typing import Any
from uuid import uuid4

import numpy as np

from freshrank.events import CLOCK_SKEW, DAY, Event, key_of, key_of_id, spell_key, spelled_key
from freshrank.settings import ModelSettings
from freshrank.store import dead_letters, horizons, lists, records, shards
from freshrank.store.keys import SHARDS
from freshrank.store.store import Store


def forget(store: Store, requests: Sequence[Event]) -> int:
    """Erase all that each user did up to their request's time. Returns how many events that was.

    Doing it again changes nothing, so it finishes one that was interrupted.
    """
    erased, users, names = 0, set(), _names_behind(store, requests)
    for request in requests:
        user, now = names.get(request.user, request.user), time.time()
        shard = store.keys.shards[key_of_id(user) % SHARDS]
        at = now if request.ts is None or request.ts > now + CLOCK_SKEW else request.ts
        users.add(user)
        while True:
            blob = store.client.hget(shard.users, user) or b""
            entries = records.entries_of(blob)
            # What came before the request may bear a later time, by another clock.
            horizon = entries["ts"][entries["ts"] <= at + CLOCK_SKEW].max(initial=at)
            earlier = store.client.hget(shard.forgotten, key_of_id(user))
            if float(earlier or -np.inf) >= at:  # this request again: what has come since stays
                horizon = at
            later = entries[entries["ts"] > horizon]
            rest = blob if len(later) == len(entries) else records.reduced(blob, later)
            if _erase(store, store.client, user, blob, rest, horizon):
                erased += len(entries) - len(later)
                break
    if users:
        for user in users:
            horizons.outdate(store, key_of_id(user) % SHARDS)
        _drop_lists(store, users)
        for number, letters in dead_letters.pages(store):
            if theirs := [letter.source for letter in letters if not users.isdisjoint(letter.users)]:
                dead_letters.amend(store, number, dict.fromkeys(theirs))
    return erased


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


def _names_behind(store: Store, requests: Sequence[Event]) -> dict[str, str]:
    """A backup knows the forgotten by their keys, but an older one may have brought their records back."""
    keys = {key for request in requests if (key := spelled_key(request.user))}
    stored = (store.client.hkeys(store.keys.shards[shard].users) for shard in {key % SHARDS for key in keys})
    users = (name.decode() for names in stored for name in names)
    return {spell_key(key): user for user in users if (key := key_of(user)) in keys}


def _erase(
    store: Store, client: Any, user: str, before: bytes, rest: bytes, horizon: float | None = None
) -> Any:
    key = key_of(user) if horizon is None else key_of_id(user)
    gone = len(records.entries_of(before)) - len(records.entries_of(rest))
    arguments: list[Any] = [user, before[: records.VERSION_SIZE], rest, gone]
    forgetting = [] if horizon is None else [key, float(horizon), uuid4().hex]
    return store.scripts["erase"](store.keys.shards[key % SHARDS], arguments + forgetting, client)


def _drop_lists(store: Store, users: Iterable[str]) -> None:
    """The list of a user who has a record after all is then owed."""
    if nobody := dict.fromkeys(users, b""):
        lists.write(store, {user: [] for user in nobody}, nobody, catalogue_version=maxsize)

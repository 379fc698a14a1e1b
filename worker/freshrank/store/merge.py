"""A visitor logs in: their events move to their account."""

import numpy as np

from freshrank.store import generations, histories, records, shards
from freshrank.store.keys import shard_of
from freshrank.store.store import Store


def merge(store: Store, visitor: str, user: str) -> int:
    """Returns how many events the account has gained.

    The two are in different shards, so no one commit can hold both. Copying comes first and knows
    events by their keys: whatever interrupts a merge, doing it again finishes it.
    """
    gained, manifest = 0, generations.current(store)
    while manifest and visitor != user and (before := shards.load(store, [visitor]))[visitor]:
        entries, ids = records.entries_of(before[visitor]), records.ids_of(records.parse(before[visitor]).ids)
        owners = np.zeros(len(entries), np.int64)
        gained += histories.extend(store, manifest.model_settings, [user], owners, entries, {user: ids})
        ledgers = {shard_of(visitor): shards.Ledger(events=-len(entries))}
        shards.commit(store, None, ledgers, before, {visitor: b""})
    return gained

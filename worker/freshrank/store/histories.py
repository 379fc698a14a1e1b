"""Adding to histories without learning: for an import, whose rebuild does that, and for a merge."""

import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from freshrank.events import CLOCK_SKEW
from freshrank.model.jit import Array
from freshrank.model.upkeep import tidy
from freshrank.settings import ModelSettings
from freshrank.store import horizons, records, shards
from freshrank.store.copies import keys_if_imported
from freshrank.store.keys import shard_of
from freshrank.store.store import Store


def extend(
    store: Store,
    rules: ModelSettings,
    users: Sequence[str],
    owners: Array,
    entries: Array,
    ids: Mapping[str, Iterable[str]],
) -> int:
    """Add each `STORED_ENTRY` to the history of `users[owner]`, and return how many were new.

    The users are distinct and of one shard, and the entries' names have been saved. A time of NaN stands
    for now. `ids` has each user's ids of these events.
    """
    shard, now = shard_of(users[0]), time.time()
    dated = entries.copy()
    dated["ts"][~(entries["ts"] <= now + CLOCK_SKEW)] = now
    while True:
        forgotten = horizons.cached(store, {shard: users})
        admitted = forgotten.admit(users, owners, entries["ts"])
        before = shards.load(store, users)
        old = [records.parse(blob) for blob in before.values()]
        stored, lengths = records.histories(old)
        old_owners = np.repeat(np.arange(len(users)), lengths)
        if len(stored):  # a topic may have brought some, under other keys
            admitted &= ~np.isin(entries["key"], keys_if_imported(users, old_owners, stored))

        all_owners = np.concatenate([old_owners, owners[admitted]])
        joined = np.concatenate([stored, dated[admitted]])
        kept, _ = tidy(all_owners, joined, rules)
        histories = records.split(joined[kept], np.bincount(all_owners[kept], minlength=len(users)))
        after = {
            user: records.unfitted(
                history, records.with_ids(record.ids, ids.get(user, ()), history, user in forgotten.times)
            )
            for user, record, history in zip(users, old, histories, strict=True)
            if history
        }
        ledger = shards.Ledger(events=len(kept) - len(stored), forgotten=forgotten.versions[shard])
        if shards.commit(store, None, {shard: ledger}, before, after)[shard] == "done":
            return int((kept >= len(stored)).sum())

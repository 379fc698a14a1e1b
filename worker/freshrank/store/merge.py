"""A visitor logs in: their events move to their account."""

from freshrank.store import records, shards
from freshrank.store.keys import shard_of
from freshrank.store.store import Store


def merge(store: Store, visitor: str, user: str) -> int:
    """Returns how many events the account has gained.

    The two are in different shards, so no one commit can hold both. Copying comes first and knows
    events by their keys: whatever interrupts a merge, doing it again finishes it.
    """
    gained = 0
    while visitor != user:
        blobs = shards.load(store, [visitor, user])
        if not blobs[visitor]:
            break
        joined = records.join(blobs[user], blobs[visitor])
        if _replace(store, user, blobs[user], joined):
            gained += records.count(joined) - records.count(blobs[user])
            _replace(store, visitor, blobs[visitor], b"")
    return gained


def _replace(store: Store, user: str, before: bytes, after: bytes) -> bool:
    shard = shard_of(user)
    ledger = shards.Ledger(events=records.count(after) - records.count(before))
    generation = int(store.client.hget(store.keys.shards[shard].state, "generation"))
    return shards.commit(store, generation, {shard: ledger}, {user: before}, {user: after})[shard] == "done"

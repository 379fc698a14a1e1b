"""Load, learn, commit: the one path by which events reach their histories, from Kafka or a file."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from freshrank.jobs.batch import Batch
from freshrank.model.model import Model
from freshrank.settings import ModelSettings
from freshrank.store import catalogue, generations, records, shards
from freshrank.store.keys import shard_of
from freshrank.store.names import save_names
from freshrank.store.replica import Replica
from freshrank.store.store import Stale, Store


def ingest(replica: Replica, batch: Batch) -> tuple[Model, dict[str, bytes]]:
    """Commit a batch, or raise `Stale` with some of its shards committed and the rest untouched.

    Returns users that it has written, in memory and as records, so that their lists need no new load.
    """
    store, items = replica.store, replica.items
    save_names(store, {event.item for event in batch.events}, {event.type for event in batch.events})
    catalogue.update(store, batch.products)  # before their offsets move: doing it twice does no harm
    events, keys = batch.events, batch.keys
    ledgers: dict[int, shards.Ledger] = batch.ledgers
    first_try = True
    while True:
        # 1. Load the batch's users.
        before = shards.load(store, {event.user for event in events})
        model = records.unpack(store, items, before)

        # 2. Learn, in time order across partitions. On another try, the items have learned already.
        lengths = model.users.rows["length"].copy()
        owners, entries = model.entries_of(events, keys)
        order = np.argsort(entries["ts"], kind="stable")
        model.absorb(owners[order], entries[order], frozen=not first_try)
        added: Counter[int] = Counter()
        for user, count in zip(before, (model.users.rows["length"] - lengths).tolist(), strict=False):
            added[shard_of(user)] += count
        for shard, count in added.items():
            ledgers[shard].events = count

        # 3. Commit each shard's users with its offsets.
        after = records.pack(model, before, events)
        outcomes = shards.commit(store, items.generation, ledgers, before, after)
        batch.added += sum(added[shard] for shard, outcome in outcomes.items() if outcome == "done")
        if "stale" in outcomes.values():
            raise Stale
        if "conflict" not in outcomes.values():
            return model, after

        # 4. Another worker wrote one of our users meanwhile: do that shard again.
        ledgers = {shard: ledgers[shard] for shard, outcome in outcomes.items() if outcome == "conflict"}
        batch.conflicts += len(ledgers)
        again = [index for index, event in enumerate(events) if shard_of(event.user) in ledgers]
        events, keys, first_try = [events[i] for i in again], [keys[i] for i in again], False


def ingest_all(store: Store, rules: ModelSettings, batches: Iterable[Batch]) -> int:
    """For batches that carry no offsets. Returns how many events were new; their lists stay owed."""
    replica, added = None, 0
    for batch in batches:
        while True:
            try:
                if replica is None:
                    generations.align(store, rules)
                    replica = Replica.load(store)
                ingest(replica, batch)
                replica.sync()
                break
            except Stale:  # what was committed of the batch is then known by its keys
                replica = None
        added += batch.added
    return added

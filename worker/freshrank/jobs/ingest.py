"""Load, learn, commit: how a batch reaches its users' histories."""

from itertools import compress

import numpy as np

from freshrank.events import Event
from freshrank.jobs.batch import Batch
from freshrank.model.model import Model
from freshrank.store import catalogue, erasure, horizons, records, shards
from freshrank.store.copies import recognise_imported
from freshrank.store.keys import SHARDS, by_shard, shard_of
from freshrank.store.names import save_names
from freshrank.store.replica import Replica
from freshrank.store.store import Stale, Store


def ingest(replica: Replica, batch: Batch) -> tuple[Model, dict[str, bytes]]:
    """Commit a batch, or raise `Stale` with some of its shards committed and the rest untouched.

    Returns users that it has written, in memory and as records, so that their lists need no new load.
    """
    store, items = replica.store, replica.items
    save_names(store, {event.item for event in batch.events}, {event.type for event in batch.events})
    # These two come before their offsets move: doing them twice does no harm.
    catalogue.update(store, batch.products)
    erasure.forget(store, batch.forgets)
    _drop_forgotten_letters(store, batch)
    events, keys = batch.events, batch.keys
    ledgers: dict[int, shards.Ledger] = batch.ledgers
    first_try = True
    while True:
        # 1. Load the batch's users, but let no forgotten event come back.
        groups = by_shard({event.user for event in events})
        forgotten = horizons.cached(store, groups)
        admitted, admitted_keys = _admitted(forgotten, events, keys, batch.doubted)
        before = shards.load(store, {event.user for event in admitted})
        model = records.unpack(store, items, before)

        # 2. Learn, in time order across partitions. On another try, the items have learned already.
        lengths = model.users.rows["length"][: len(before)].copy()
        owners, entries = model.entries_of(admitted, admitted_keys)
        recognise_imported(model, owners, entries)
        order = np.argsort(entries["ts"], kind="stable")
        model.absorb(owners[order], entries.take(order), frozen=not first_try)
        users, shard_at = model.users.rows[: len(before)], np.fromiter(map(shard_of, before), np.int64)
        growth, added = (
            np.bincount(shard_at, n, SHARDS) for n in (users["length"] - lengths, users["added"])
        )
        for shard, version in forgotten.versions.items():
            ledgers[shard].events, ledgers[shard].forgotten = int(growth[shard]), version

        # 3. Commit each shard's users with its offsets.
        after = records.pack(model, before, admitted)
        outcomes = shards.commit(store, items.generation, ledgers, before, after)
        batch.added += sum(int(added[shard]) for shard, outcome in outcomes.items() if outcome == "done")
        if "stale" in outcomes.values():
            raise Stale
        if "conflict" not in outcomes.values():
            return model, after

        # 4. Another process has written or forgotten one of our users meanwhile: do that shard again.
        ledgers = {shard: ledgers[shard] for shard, outcome in outcomes.items() if outcome == "conflict"}
        batch.conflicts += len(ledgers)
        again = [shard_of(event.user) in ledgers for event in events]
        events, keys, first_try = list(compress(events, again)), list(compress(keys, again)), False


def _drop_forgotten_letters(store: Store, batch: Batch) -> None:
    named = {user for letter in batch.dead_letters for user in letter.users}
    if times := horizons.read(store, named):  # not the cache: no commit would find that out of date
        for ledger in batch.ledgers.values():
            ledger.dead = [
                letter
                for letter in ledger.dead
                if all((letter.timestamp or 0) / 1000 > times[user] for user in letter.users if user in times)
            ]


def _admitted(
    forgotten: horizons.Horizons, events: list[Event], keys: list[int], doubted: set[int]
) -> tuple[list[Event], list[int]]:
    if not forgotten.times:
        return events, keys
    times = np.array([None if key in doubted else e.ts for e, key in zip(events, keys, strict=True)], float)
    admitted = forgotten.admit((event.user for event in events), np.arange(len(events)), times)
    return list(compress(events, admitted)), list(compress(keys, admitted))

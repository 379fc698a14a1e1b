"""Stored lists, written from the users' records: after a commit, when they are owed, or for everyone."""

from collections.abc import Mapping

import numpy as np

from freshrank.jobs.progress import Progress
from freshrank.model.jit import Array
from freshrank.model.model import Model
from freshrank.store import lists, records, shards
from freshrank.store.replica import Replica

OWED_AT_ONCE = 1_000


def write_lists(replica: Replica, model: Model, blobs: Mapping[str, bytes], length: int) -> None:
    """`model` holds the users of `blobs`, in that order."""
    ranked = _ranked(model, np.arange(len(blobs)), length)
    lists.write(replica.store, dict(zip(blobs, ranked, strict=True)), blobs)


def write_trending(replica: Replica, length: int) -> None:
    model = Model.over(replica.items)
    lists.write_trending(replica.store, _ranked(model, model.users.find([""]), length)[0])


def pay_owed(replica: Replica, length: int) -> int:
    """Write some of the lists that a backlog or a crash has left owed; return how many."""
    owed = lists.owed(replica.store, OWED_AT_ONCE)
    if owed:
        _refresh(replica, shards.load(replica.store, owed), length)
    return len(owed)


def sweep(replica: Replica, length: int, progress: Progress) -> None:
    """Write every user's list."""
    write_trending(replica, length)
    for blobs, share in shards.scan(replica.store):
        replica.follow()
        _refresh(replica, blobs, length)
        progress("Writing lists", share)


def _refresh(replica: Replica, blobs: Mapping[str, bytes], length: int) -> None:
    write_lists(replica, records.unpack(replica.store, replica.items, blobs), blobs, length)


def _ranked(model: Model, rows: Array, length: int) -> list[list[str]]:
    names = model.items.names
    return [[names[item] for item in items if item >= 0] for items in model.rank(rows, length)[0].tolist()]

"""A file's row with no id is known by its values. So is its copy in a topic, whichever came first."""

from collections.abc import Sequence

import numpy as np

from freshrank.events import keys_of
from freshrank.model.jit import Array
from freshrank.model.model import Model
from freshrank.store.records import stored_form


def keys_by_value(users: Sequence[str], owners: Array, entries: Array, files: Array | int = 0) -> Array:
    """From the values of each `STORED_ENTRY`, and how many equal ones its file has before it.

    So a file that is read again adds only its new rows, wherever in it they are.
    """
    keys = np.fromiter(keys_of(users), np.uint64)[owners]
    for column in entries["item"], entries["type"], _bits(entries["rating"]), _bits(entries["ts"]):
        keys = _mixed(keys, column)
    equals = _mixed(keys, np.broadcast_to(files, len(keys)))
    order = np.argsort(equals, kind="stable")
    _, firsts, runs = np.unique(equals[order], return_index=True, return_inverse=True)
    keys[order] = _mixed(keys[order], np.arange(len(order)) - firsts[runs])
    return keys


def keys_if_imported(users: Sequence[str], owners: Array, entries: Array, files: Array | int = 0) -> Array:
    """Two rows of keys: as a file would hold the entries with their exact times, and with whole seconds."""
    cut = entries.copy()
    cut["ts"] = np.floor(cut["ts"])
    return np.stack([keys_by_value(users, owners, form, files) for form in (entries, cut)])


def recognise_imported(model: Model, owners: Array, entries: Array) -> None:
    """Give each entry that a file has brought already the key of that row, which marks it as a copy."""
    users = model.users
    lengths = users.rows["length"][owners]
    known = np.flatnonzero(lengths)
    latest = users.entries["ts"][users.rows["start"][owners[known]] + lengths[known] - 1]
    if len(late := known[np.floor(entries["ts"][known]) <= latest]):
        names, (rows, late_owners) = list(users.row_of), np.unique(owners[late], return_inverse=True)
        stored = stored_form(model.items, entries[late])
        # Each counts as the first of its equals, since others may have come in an earlier batch.
        keys = keys_if_imported([names[row] for row in rows], late_owners, stored, np.arange(len(late)))
        imported = np.isin(keys, users.entries["key"][users.places(rows)[1]])
        entries["key"][late] = np.select(imported, keys, entries["key"][late])


def _bits(numbers: Array) -> Array:
    """The same on every machine, also for NaN and for -0."""
    return (np.where(np.isnan(numbers), np.inf, numbers).astype(np.float64) + 0.0).view(np.uint64)


def _mixed(keys: Array, values: Array) -> Array:
    """SplitMix64's finalizer. Stored keys depend on it, so it is part of the format."""
    keys = keys ^ values.astype(np.uint64)
    keys = (keys ^ keys >> 30) * 0xBF58476D1CE4E5B9
    keys = (keys ^ keys >> 27) * 0x94D049BB133111EB
    return np.asarray(keys ^ keys >> 31)

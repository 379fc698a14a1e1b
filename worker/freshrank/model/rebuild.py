"""The rebuild: both heads again from the histories alone, which undoes the online steps' drift."""

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from freshrank.model import als, online
from freshrank.model.items import Items
from freshrank.model.jit import Array, f32
from freshrank.model.rating_fit import fit_ratings
from freshrank.model.tables import FACTOR_ROW
from freshrank.model.users import Users

RECENT_POSITIVES = 2_000_000  # what the passes after ALS cover
FACTOR_LENGTH = 2.0


def refit(items: Items, users: Users, threads: int | None) -> None:
    items.forget_learning()
    owners, places = users.in_time_order()
    items.tables.shared["now"] = users.entries["ts"][places[-1]] if len(places) else 0
    positive = users.entries["weight"][places] > 0
    with threadpool_limits(1):  # BLAS's idle threads spin, and would take the cores from the solver's
        if positive.any():
            fit_preference(items, users, owners[positive], places[positive], threads)
        fit_ratings(items, users, owners, places, threads)
    items.changed(np.flatnonzero(items.tables.wear[FACTOR_ROW]))
    users.rows["folded"] = False


def fit_preference(items: Items, users: Users, owners: Array, places: Array, threads: int | None) -> None:
    t, settings = items.tables, items.settings
    online.replay(t, users.rows, users.entries, owners, places, True, 0)

    # Against the mean weight, so that α means the same for a log of purchases as for one of clicks.
    weights, columns = users.entries["weight"][places], users.entries["item"][places]
    counts = csr_array((weights / weights.mean(), (owners, columns)), shape=(len(users), len(items)))
    factors = t.factors[: len(items)]
    _, q = als.fit_clicks(
        counts, factors["q"], settings.als_alpha, settings.als_l2, settings.als_sweeps, threads
    )
    liked = np.bincount(columns, minlength=len(items)) > 0
    factors["q"][liked] = factors["y"][liked] = for_softmax(q[liked])
    t.wear[FACTOR_ROW, : len(items)] = liked

    recent = slice(-RECENT_POSITIVES, None)
    for number in range(settings.rebuild_passes):
        users.rows["p"] = 0
        t.trend["clock"] = 0  # negatives are drawn from what was recent at the time
        online.replay(t, users.rows, users.entries, owners[recent], places[recent], False, number << 40)


def for_softmax(q: Array) -> Array:
    """ALS's factors hold popularity in their longest axes and rows. The trend counts have that job here."""
    eigenvalues, rotation = np.linalg.eigh(q.T @ q)
    flattened = q @ (rotation / np.maximum(eigenvalues, 1e-6) ** 0.25)
    norms = np.linalg.norm(flattened, axis=1, keepdims=True)
    return np.asarray(FACTOR_LENGTH * flattened / (norms + np.median(norms) / 2 + 1e-3), f32)

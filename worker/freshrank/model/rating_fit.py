"""The rating head's part of a rebuild: SGD with early stopping, or ALS on the observed ratings."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from freshrank.model import als, ratings
from freshrank.model.items import Items
from freshrank.model.jit import Array, f32
from freshrank.model.tables import RATING_ROW
from freshrank.model.users import Users

HELD_OUT = 0.1
FEWEST_HELD_OUT = 100  # fewer would stop the fit by chance
USUAL_EPOCHS = 30
MOST_EPOCHS = 100
PATIENCE = 5
ALS_SWEEPS = 15
ALS_L2 = 12.0
Y_L2 = 0.3


def fit_ratings(items: Items, users: Users, owners: Array, places: Array, threads: int | None) -> None:
    """`owners` and `places` cover all events."""
    rated = users.entries["rated"][places]
    if not rated.any():
        return
    t, entries = items.tables, users.entries[places[rated]]
    t.shared["ratings"] = len(entries)
    t.shared["mean_rating"] = entries["rating"].mean(dtype=float)
    t.rated["ratings"] = np.bincount(entries["item"], minlength=len(t.rated))
    t.wear[RATING_ROW, users.entries["item"][places]] = 1
    if items.settings.rating_solver == "sgd":
        by_sgd(items, users, np.unique(owners[rated]), places[rated])
        return
    shape = len(users), len(items)
    p = by_als(items, owners[rated], entries, shape, threads)
    if t.work[0]["implicit"]:
        first = users.entries["first"][places]
        explain(items, p, owners[first], users.entries["item"][places[first]], np.unique(owners[rated]))


def by_sgd(items: Items, users: Users, raters: Array, places: Array) -> None:
    """Find the best number of epochs on ratings held out, then run that many on all."""
    t, random = items.tables, np.random.default_rng(0)
    seeded = t.rated.copy()
    held_out = np.zeros(len(users.entries), bool)

    def start_again() -> None:
        t.rated[:] = seeded
        users.rows["rating_p"] = users.rows["rating_b"] = 0

    def epoch() -> float:
        return ratings.epoch(t, users.rows, users.entries, random.permutation(raters), held_out)

    epochs = USUAL_EPOCHS
    if HELD_OUT * len(places) >= FEWEST_HELD_OUT:
        held_out[places] = random.random(len(places)) < HELD_OUT
        start_again()
        # Factors start near a saddle, where the error stalls before it falls.
        errors = [epoch() for _ in range(USUAL_EPOCHS)]
        while len(errors) < min(MOST_EPOCHS, (epochs := int(np.argmin(errors)) + 1) + PATIENCE):
            errors.append(epoch())
        held_out[:] = False
    start_again()
    for _ in range(epochs):
        epoch()


def by_als(items: Items, owners: Array, entries: Array, shape: tuple[int, int], threads: int | None) -> Array:
    """Fit b and q; return the users' factors. Each side is its factors and then its bias."""
    t, k = items.tables, items.settings.rating_factors
    switches = np.array([t.work[0]["interactions"]] * k + [t.work[0]["biases"]], f32)
    deviations = ((entries["rating"] - t.shared[0]["mean_rating"]) / t.work[0]["unit"]).astype(f32)
    by_user = csr_array((deviations, (owners, entries["item"])), shape=shape)
    rows = t.rated[: len(items)]
    p, q = np.zeros((shape[0], k + 1), f32), np.column_stack([rows["q"], rows["b"]]) * switches
    by_users, by_items = als.Side.of(p, by_user), als.Side.of(q, by_user.T.tocsr())
    sides = (by_users, q, ratings.USER_PRIOR), (by_items, p, ratings.ITEM_PRIOR)
    with als.thread_pool(threads) as pool:
        for solved, fixed, bias_l2 in sides * ALS_SWEEPS:
            against = np.column_stack([fixed[:, :k], np.ones(len(fixed), f32)]) * switches
            improve = partial(regress, y=against, biases=fixed[:, k], l2=np.array([ALS_L2] * k + [bias_l2]))
            list(pool.map(improve, solved.blocks, solved.entries))
    rows["q"], rows["b"] = q[:, :k], q[:, k]
    return p[:, :k]


def regress(x: Array, observed: csr_array, y: Array, biases: Array, l2: Array) -> None:
    """Ridge regression, for a block of rows, of what the other side's biases leave of the ratings."""
    ones = csr_array((np.ones_like(observed.data), observed.indices, observed.indptr), observed.shape)
    als.solve(x, y, ones, observed.data - biases[observed.indices], l2)


def explain(items: Items, p: Array, owners: Array, met: Array, raters: Array) -> None:
    """Fit the y_j so that z_u predicts what it can of the raters' factors; folding leaves p_u the rest."""
    weights = np.bincount(owners)[owners] ** -0.5
    n = csr_array((weights, (owners, met)), shape=(len(p), len(items)))[raters]
    for f, column in enumerate(p[raters].T):
        items.tables.rated["y"][: len(items), f] = lsqr(n, column, damp=Y_L2**0.5, iter_lim=10)[0]

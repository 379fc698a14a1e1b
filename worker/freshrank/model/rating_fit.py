"""The rating head's part of a rebuild: SGD with early stopping, or ALS on the observed ratings."""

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
    sides = (p, q, by_user, ratings.USER_PRIOR), (q, p, by_user.T.tocsr(), ratings.ITEM_PRIOR)
    for solved, fixed, observed, bias_l2 in sides * ALS_SWEEPS:
        targets = observed.data - fixed[observed.indices, k]
        against = np.column_stack([fixed[:, :k], np.ones(len(fixed), f32)]) * switches
        ones = csr_array((np.ones_like(targets), observed.indices, observed.indptr), shape=observed.shape)
        als.solve(solved, against, ones, targets, np.array([ALS_L2] * k + [bias_l2]), threads)
    rows["q"], rows["b"] = q[:, :k], q[:, k]
    return p[:, :k]


def explain(items: Items, p: Array, owners: Array, met: Array, raters: Array) -> None:
    """Fit the y_j so that z_u predicts what it can of the raters' factors; folding leaves p_u the rest."""
    weights = np.bincount(owners)[owners] ** -0.5
    n = csr_array((weights, (owners, met)), shape=(len(p), len(items)))[raters]
    for f, column in enumerate(p[raters].T):
        items.tables.rated["y"][: len(items), f] = lsqr(n, column, damp=Y_L2**0.5, iter_lim=10)[0]

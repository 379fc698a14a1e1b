"""The rating head: SVD++ (Koren 2008) with drift (after Koren 2009), and its simpler kin by switches.

    r̂(u, i) = μ + b_u + f·b'_u + b_i + q_i · (p_u + f·p'_u + z_u)        z_u = |N(u)|^-½ Σ_{j∈N(u)} y_j

N(u) is the items that the user has lately met, clicked or rated. b' and p' are the user's mood: they learn
fast, and f fades them by the time since the user's last rating. Errors are measured in a unit that is
a fixed share of the scale, so the same rates fit five stars and ten.
"""

from math import sqrt

from freshrank.model.history import history_of, window_of
from freshrank.model.jit import Array, Record, add, ascend, clear, dot, f32, inner, kernel
from freshrank.model.tables import RATING_ROW, Tables

USER_PRIOR = 3.5  # a bias is shrunk as if by this many ratings at the mean
ITEM_PRIOR = 4.0
FACTOR_PRIOR = 8.0  # L2 on q that, unlike `rating_l2`, does not grow with the item's ratings
Y_PACE = 1.5  # z learns this much faster than p
ONLINE_PACE = 7.0  # a rating that is seen once takes a longer step than in an epoch
REVISIT_PACE = 0.5  # of the biases, in an epoch
MOOD_RATE = 0.12
MOOD_FACTOR_RATE = 0.1
MOOD_MEMORY = 0.98  # from one rating to the next
MOOD_HALF_LIFE = 7200.0  # seconds
FOLD_EPOCHS = 10
FOLD_EVENTS = 5_000


@inner
def sum_y(t: Tables, history: Array) -> tuple[int, int]:
    """Set `work.z`. Returns |N(u)| and the number of items rated."""
    work, history = t.work[0], window_of(history)
    met = rated = 0
    for entry in history:
        met += entry.first
        rated += entry.rated
    clear(work.z)
    if work.implicit:
        for entry in history:
            if entry.first:
                add(work.z, 1 / sqrt(met), t.rated[entry.item].y)
    clear(work.z_before)
    add(work.z_before, 1, work.z)
    return met, max(rated, 1)


@inner
def hand_back(t: Tables, history: Array, met: int) -> None:
    """Share z's change since `sum_y` among the y_j. Doing so once a user keeps an epoch linear."""
    work = t.work[0]
    if work.implicit:
        for entry in window_of(history):
            if entry.first:
                y = t.rated[entry.item].y
                for f in range(len(y)):
                    y[f] += (work.z[f] - work.z_before[f]) / f32(sqrt(met))
                t.wear[RATING_ROW, entry.item] += 1 / met


@inner
def fading(history: Array, now: float) -> float:
    """f: what is left at `now` of the mood of the last rating in `history`."""
    history = window_of(history)
    for position in range(len(history) - 1, -1, -1):
        if history[position].rated:
            return MOOD_MEMORY * 2 ** (-abs(now - history[position].ts) / MOOD_HALF_LIFE)
    return 0.0


@inner
def deviation(t: Tables, user: Record, item: int, fade: float) -> float:
    """(r̂ − μ) in units, given `work.z`. An unknown item is -1. Leaves p + f·p' + z in `work.taste`."""
    work = t.work[0]
    for f in range(len(work.taste)):
        work.taste[f] = user.rating_p[f] + f32(fade) * user.rating_p_drift[f] + work.z[f]
    total = user.rating_b[0] + fade * user.rating_b[1]
    if item >= 0:
        total += t.rated[item].b + work.interactions * dot(t.rated[item].q, work.taste)
    return total


@inner
def error_of(t: Tables, user: Record, entry: Record, fade: float) -> float:
    work = t.work[0]
    rating = min(max(entry.rating, work.lowest), work.highest)  # it may be from before the scale changed
    return (rating - t.shared[0].mean_rating) / work.unit - deviation(t, user, entry.item, fade)


@inner
def estimate(t: Tables, user: Record, item: int, fade: float) -> float:
    work = t.work[0]
    rating = t.shared[0].mean_rating + t.work[0].unit * deviation(t, user, item, fade)
    return min(max(rating, work.lowest), work.highest)


@kernel
def predict(t: Tables, users: Array, entries: Array, row: int, item: int) -> float:
    history = history_of(users[row], entries)
    sum_y(t, history)
    return estimate(t, users[row], item, fading(history, t.shared[0].now))


@inner
def step(
    t: Tables, user: Record, entry: Record, rated: int, fade: float, online: bool, frozen: bool
) -> float:
    """One SGD step, given `work.z` and the user's number of ratings. Returns the error before it.

    A bias moves by 1 / (n + prior), which online keeps it the shrunk mean of its errors. An epoch
    meets each rating again, so there the priors are spread over the ratings as L2.
    """
    work, row = t.work[0], t.rated[entry.item]
    error = error_of(t, user, entry, fade)
    rate = work.rating_learning_rate * (ONLINE_PACE if online else 1)
    pace, prior = (1.0, 0.0) if online else (REVISIT_PACE, 1.0)

    if work.biases:
        lasting_error = error + fade * user.rating_b[1]
        user.rating_b[0] += (
            pace * (lasting_error - prior * USER_PRIOR * user.rating_b[0] / rated) / (rated + USER_PRIOR)
        )
        if not frozen:
            row.b += pace * (error - prior * ITEM_PRIOR * row.b / row.ratings) / (row.ratings + ITEM_PRIOR)
    if work.interactions:
        ascend(user.rating_p, rate, error, row.q, work.rating_l2)
        if not frozen:
            if work.implicit:
                ascend(work.z, Y_PACE * rate, error, row.q, work.rating_l2)
            ascend(row.q, rate, error, work.taste, work.rating_l2 + prior * FACTOR_PRIOR / row.ratings)
    return error


@inner
def swing(t: Tables, user: Record, item: int, error: float, fade: float) -> None:
    """Fade the mood and move it towards an error."""
    if t.work[0].drift:
        user.rating_b[1] = fade * user.rating_b[1] + MOOD_RATE * error
        ascend(user.rating_p_drift, 1, MOOD_FACTOR_RATE * error, t.rated[item].q, 1 - fade)


@inner
def learn(t: Tables, user: Record, history: Array, position: int, frozen: bool) -> None:
    """The online step for the rating at `position`."""
    shared, entry = t.shared[0], history[position]
    if not frozen:
        shared.ratings += 1
        shared.mean_rating += (entry.rating - shared.mean_rating) / (shared.ratings + 1)
        t.rated[entry.item].ratings += 1
        t.wear[RATING_ROW, entry.item] += 1
    met, rated = sum_y(t, history)
    fade = fading(history[:position], entry.ts)
    error = step(t, user, entry, rated, fade, True, frozen)
    swing(t, user, entry.item, error, fade)
    if not frozen:
        hand_back(t, history, met)


@kernel
def epoch(t: Tables, users: Array, entries: Array, order: Array, held_out: Array) -> float:
    """One pass over the ratings of the users in `order`. Returns the squared error of those held out."""
    squares = 0.0
    for row in order:
        user = users[row]
        history = history_of(user, entries)
        met, rated = sum_y(t, history)
        for position, entry in enumerate(history):
            if entry.rated and not held_out[user.start + position]:
                step(t, user, entry, rated, 0.0, False, False)
        for position, entry in enumerate(history):
            if held_out[user.start + position]:
                squares += (entry.rating - estimate(t, user, entry.item, 0.0)) ** 2
        hand_back(t, history, met)
    return squares


@inner
def fold(t: Tables, user: Record, history: Array) -> None:
    """Fit the user's side to the item tables as they stand."""
    clear(user.rating_p)
    clear(user.rating_p_drift)
    clear(user.rating_b)
    if t.shared[0].ratings:
        _, rated = sum_y(t, history)
        history = history[max(0, len(history) - FOLD_EVENTS) :]
        for _ in range(FOLD_EPOCHS):
            for entry in history:
                if entry.rated:
                    step(t, user, entry, rated, 0.0, False, True)
        for position, entry in enumerate(history):
            if entry.rated:
                fade = fading(history[:position], entry.ts)
                swing(t, user, entry.item, error_of(t, user, entry, fade), fade)

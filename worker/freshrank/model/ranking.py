"""Exact top-N. A score is θ · features, with a θ for each situation that a user can be in:

score(u, i) = Σ_h θ_h log(count_h(i) + 0.1)                             the trend
            + q_i · (θ_own p_u + θ_lately Σ w_j y_j + θ_always Σ y_j / √n)   the factors
            + θ_follows log(1 + follows(u, i) / floor)                  the neighbours
"""

from math import inf, sqrt

from freshrank.model import neighbours, ratings
from freshrank.model.history import find_context, history_of
from freshrank.model.jit import Array, Record, add, clear, dot, f32, inner, kernel
from freshrank.model.preference import add_context
from freshrank.model.tables import (
    ALWAYS,
    BROWSING,
    FOLLOWS,
    LATELY,
    LONG_CONTEXT,
    OWN,
    RETURNING,
    STRANGER,
    Tables,
)
from freshrank.model.trend import update_bias

VISIT_SECONDS = 1800  # a user who has been quiet for longer is returning
DOUBT = 1.0


@inner
def situation_of(t: Tables, history: Array) -> int:
    for position in range(len(history) - 1, -1, -1):
        if history[position].weight > 0:
            return BROWSING if t.shared[0].now - history[-1].ts < VISIT_SECONDS else RETURNING
    return STRANGER


@kernel
def is_personal(t: Tables, users: Array, entries: Array, row: int) -> bool:
    return situation_of(t, history_of(users[row], entries)) != STRANGER


@inner
def describe(t: Tables, user: Record, history: Array) -> None:
    """Set `work.situation`, the three parts of φ, and φ itself."""
    work, shared = t.work[0], t.shared[0]
    find_context(t, history, LONG_CONTEXT)
    work.situation = situation_of(t, history)

    clear(work.phi)
    for part in range(len(work.parts)):
        clear(work.parts[part])
    add(work.parts[OWN - OWN], 1, user.p)
    add_context(t, work.parts[LATELY - OWN])
    for age in range(work.context_size):
        add(work.parts[ALWAYS - OWN], 1 / sqrt(work.context_size), t.factors[work.context[age]].y)
    for part in range(len(work.parts)):
        add(work.phi, shared.theta[work.situation, OWN + part], work.parts[part])


@inner
def shortlist(
    t: Tables, user: Record, history: Array, items: Array, scores: Array, counted_only: bool
) -> int:
    """Fill `items` and `scores` with the best unseen items; return how many. Leaves `t.follows` set."""
    work = t.work[0]
    describe(t, user, history)
    update_bias(t, work.situation)
    bias = t.bias[work.situation][: work.items]
    theta_follows = f32(t.shared[0].theta[work.situation, FOLLOWS])
    neighbours.gather(t)
    mark_seen(t, history, 1)

    reach = f32(sqrt(dot(work.phi, work.phi)))
    size, floor = 0, f32(-inf)
    for item in range(len(bias) - 1, -1, -1):  # newest first: they tend to raise the floor soonest
        score = bias[item]
        if t.follows[item]:
            score += theta_follows * neighbours.log_follows(t.follows[item])
        # q · φ is at most ‖q‖ ‖φ‖, so many items need no dot product.
        if score + reach * t.norms[item] > floor and not t.marks[item]:
            score += dot(t.factors[item].q, work.phi)
            if score > floor and (t.counts[-1, item] > 0 or not counted_only):
                size = insert(items, scores, size, item, score)
                floor = scores[-1] if size == len(scores) else floor

    mark_seen(t, history, 0)
    return size


@inner
def insert(items: Array, scores: Array, size: int, item: int, score: f32) -> int:
    """Put an item into a sorted list of `size`, whose last drops out if it is full. Returns the new size."""
    place = min(size, len(scores) - 1)
    while place and scores[place - 1] < score:
        items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    items[place], scores[place] = item, score
    return min(size + 1, len(scores))


@inner
def best_rated(t: Tables, user: Record, history: Array, items: Array, scores: Array) -> int:
    """Like `shortlist`, by predicted rating less a doubt that shrinks as an item's ratings grow."""
    ratings.sum_y(t, history)
    fade = ratings.fading(history, t.shared[0].now)
    mark_seen(t, history, 1)
    size = 0
    for item in range(t.work[0].items):
        cautious = ratings.deviation(t, user, item, fade) - DOUBT / sqrt(t.rated[item].ratings + 1)
        score = f32(t.shared[0].mean_rating + t.work[0].unit * cautious)
        if not t.marks[item] and (size < len(scores) or score > scores[-1]):
            size = insert(items, scores, size, item, score)
    mark_seen(t, history, 0)
    return size


@inner
def mark_seen(t: Tables, history: Array, mark: int) -> None:
    for entry in history:
        t.marks[entry.item] = mark


@kernel
def rank(t: Tables, users: Array, entries: Array, rows: Array, items: Array, scores: Array) -> None:
    """One list for each user in `rows`. Places that no item fills are left as they are."""
    for place, row in enumerate(rows):
        user = users[row]
        history = history_of(user, entries)
        if t.work[0].by_rating and t.shared[0].ratings:
            best_rated(t, user, history, items[place], scores[place])
        else:
            shortlist(t, user, history, items[place], scores[place], False)
            neighbours.disperse(t)


@kernel
def similar(t: Tables, item: int, items: Array, scores: Array) -> int:
    """The items nearest to `item` by the cosine of q + y, which is how they act in both roles."""
    one = t.factors[item]
    size = 0
    for other in range(t.work[0].items):
        two = t.factors[other]
        product = squares_one = squares_two = f32(0)
        for f in range(len(one.q)):
            a, b = one.q[f] + one.y[f], two.q[f] + two.y[f]
            product += a * b
            squares_one += a * a
            squares_two += b * b
        cosine = f32(product / sqrt(squares_one * squares_two + 1e-12))
        if other != item and (size < len(scores) or cosine > scores[-1]):
            size = insert(items, scores, size, other, cosine)
    return size

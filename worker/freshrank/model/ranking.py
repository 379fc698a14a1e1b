"""Exact top-N. A score is θ · features, with a θ for each situation that a user can be in:

score(u, i) = Σ_h θ_h log(count_h(i) + 0.1)                             the trend
            + q_i · (θ_own p_u + θ_lately Σ w_j y_j + θ_always Σ y_j / √n)   the factors
            + θ_follows log(1 + follows(u, i) / floor)                  the neighbours
"""

from math import inf, sqrt

from freshrank.model import neighbours, ratings
from freshrank.model.history import find_context, history_of, is_low, unmark
from freshrank.model.jit import Array, Record, add, clear, dot, f32, inner, kernel
from freshrank.model.preference import add_context
from freshrank.model.tables import (
    ALWAYS,
    BARRED,
    BROWSING,
    CONTEXT,
    FOLLOWS,
    LATELY,
    LONG_CONTEXT,
    OWN,
    REPEATABLE,
    RETIRED,
    RETURNING,
    SEEN_TOO,
    STRANGER,
    Tables,
)
from freshrank.model.trend import update_bias

VISIT_SECONDS = 1800  # a user who has been quiet for longer is returning
DOUBT = 1.0  # in units of rating error, for an item with no ratings
BLOCK = 128


@inner
def situation_of(t: Tables, history: Array) -> int:
    for position in range(len(history) - 1, -1, -1):
        if history[position].weight > 0:
            return BROWSING if t.shared[0].now - history[-1].ts < VISIT_SECONDS else RETURNING
    return STRANGER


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
    t: Tables, user: Record, history: Array, flags: Array, items: Array, scores: Array, counted_only: bool
) -> int:
    """Fill `items` and `scores` with the best eligible items; return how many. Leaves `t.follows` set."""
    work = t.work[0]
    describe(t, user, history)
    update_bias(t, work.situation)
    bias, norms = t.bias[work.situation], t.norms
    theta_follows = f32(t.shared[0].theta[work.situation, FOLLOWS])
    count = neighbours.gather(t)
    mark_seen(t, history, flags)

    # q · φ is at most ‖q‖ ‖φ‖, so most items need no dot product once the list's floor is high.
    # The neighbours go first, since they raise it soonest. Then come blocks of items, newest first.
    reach = f32(sqrt(dot(work.phi, work.phi)))
    size, floor = 0, f32(-inf)
    stop = work.items
    while True:
        for item in work.pool[:count]:
            score = bias[item] + theta_follows * neighbours.log_follows(t.follows[item])
            if score + reach * norms[item] > floor and eligible(t, flags, item):
                score += dot(t.factors[item].q, work.phi)
                if score > floor and (t.counts[-1, item] > 0 or not counted_only):
                    size = insert(items, scores, size, item, score)
                    floor = scores[-1] if size == len(scores) else floor
        count = 0
        while stop and not count:
            start = max(stop - BLOCK, 0)
            count = within_reach(t, start, stop, reach, floor)
            stop = start
        if not count:
            break

    unmark(t, history)
    return size


@inner
def within_reach(t: Tables, start: int, stop: int, reach: f32, floor: f32) -> int:
    """List in `work.pool` the items of a block, other than neighbours, that could pass the floor."""
    work = t.work[0]
    bias, norms = t.bias[work.situation][start:stop], t.norms[start:stop]
    passing = 0
    for place in range(len(bias)):  # this loop vectorises, and most blocks end with it
        passing += bias[place] + reach * norms[place] > floor
    count = 0
    for place in range(len(bias) if passing else 0):
        work.pool[count] = start + place
        count += (bias[place] + reach * norms[place] > floor) & (t.follows[start + place] == 0)
    return count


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
def best_rated(t: Tables, user: Record, history: Array, flags: Array, items: Array, scores: Array) -> int:
    """Like `shortlist`, by predicted rating less a doubt that shrinks as an item's ratings grow."""
    ratings.sum_y(t, history)
    fade = ratings.fading(history, t.shared[0].now)
    mark_seen(t, history, flags)
    size = 0
    for item in range(t.work[0].items):
        cautious = ratings.deviation(t, user, item, fade) - DOUBT / sqrt(t.rated[item].ratings + 1)
        score = f32(t.shared[0].mean_rating + t.work[0].unit * cautious)
        if eligible(t, flags, item) and (size < len(scores) or score > scores[-1]):
            size = insert(items, scores, size, item, score)
    unmark(t, history)
    return size


@inner
def mark_seen(t: Tables, history: Array, flags: Array) -> None:
    """Mark what the user may not be offered again. A low rating keeps even a repeatable item out."""
    for entry in history:
        again = flags[entry.item] & REPEATABLE and not (entry.rated and is_low(t, entry.rating))
        if not again and not flags[entry.item] & SEEN_TOO:
            t.marks[entry.item] = 1


@inner
def eligible(t: Tables, flags: Array, item: int) -> bool:
    return not (t.marks[item] or flags[item] & (BARRED | RETIRED))


@kernel
def rank(
    t: Tables,
    users: Array,
    entries: Array,
    rows: Array,
    flags: Array,
    items: Array,
    scores: Array,
    personal: Array,
) -> None:
    """One list for each user in `rows`. Places that no item fills are left as they are."""
    for place, row in enumerate(rows):
        user = users[row]
        history = history_of(user, entries)
        personal[place] = len(history) if by_rating(t) else situation_of(t, history) != STRANGER
        if not items.shape[1]:
            continue
        if by_rating(t):
            best_rated(t, user, history, flags, items[place], scores[place])
        else:
            shortlist(t, user, history, flags, items[place], scores[place], False)
            neighbours.disperse(t)


@inner
def by_rating(t: Tables) -> bool:
    return bool(t.work[0].by_rating and t.shared[0].ratings > 0)


@kernel
def explain(t: Tables, users: Array, entries: Array, row: int, items: Array, terms: Array) -> None:
    """terms[place, age]: what the y_j of `work.context[age]` adds to the score of `items[place]`."""
    work = t.work[0]
    describe(t, users[row], history_of(users[row], entries))
    theta = t.shared[0].theta[work.situation]
    for age in range(0 if by_rating(t) else work.context_size):
        weight = theta[ALWAYS] / sqrt(work.context_size)
        if age < CONTEXT:
            weight += theta[LATELY] * work.context_weights[age]
        for place, item in enumerate(items):
            terms[place, age] = weight * dot(t.factors[item].q, t.factors[work.context[age]].y)


@kernel
def similar(t: Tables, item: int, flags: Array, items: Array, scores: Array) -> int:
    """The items nearest to `item` by the cosine of q + y, which is how they act in both roles."""
    one = t.factors[item]
    size = 0
    for other in range(t.work[0].items if len(items) else 0):
        two = t.factors[other]
        product = squares_one = squares_two = f32(0)
        for f in range(len(one.q)):
            a, b = one.q[f] + one.y[f], two.q[f] + two.y[f]
            product += a * b
            squares_one += a * a
            squares_two += b * b
        cosine = f32(product / sqrt(squares_one * squares_two + 1e-12))
        if other != item and eligible(t, flags, other) and (size < len(scores) or cosine > scores[-1]):
            size = insert(items, scores, size, other, cosine)
    return size

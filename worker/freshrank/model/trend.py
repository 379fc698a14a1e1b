"""What is popular now: each item's count of new users, fading at several speeds.

Counts fade by events, not seconds, so a wrong clock cannot hurt them. Rather than shrink every count
at every event, each event adds a little more than the last, and readers divide by that scale.
"""

from freshrank.model.jit import Array, clear, f32, inner, kernel, log
from freshrank.model.tables import HALF_LIVES, RECENT, RETIRED, RUNGS, Tables

GROWTH = tuple(2 ** (1 / half_life) for half_life in HALF_LIVES)
RESCALE_AT = 1e20  # well within float32
PRIOR_COUNT = 0.1


@inner
def count(t: Tables, item: int) -> None:
    trend = t.trend[0]
    remember(t, item)
    t.flags[item] &= ~RETIRED
    for rung in range(RUNGS):
        trend.scale[rung] *= GROWTH[rung]
        counts = t.counts[rung]
        counts[item] += trend.scale[rung]
        if trend.scale[rung] > RESCALE_AT:
            shrink = f32(1 / trend.scale[rung])
            for other in range(t.work[0].items):
                # Zero in place of a denormal, which is slow to compute with.
                counts[other] = counts[other] * shrink if counts[other] > 1e9 else 0
            trend.scale[rung] = 1


@kernel
def count_all(t: Tables, items: Array) -> None:
    for item in items:
        count(t, item)


@inner
def remember(t: Tables, item: int) -> None:
    t.recent[t.trend[0].clock % RECENT] = item
    t.trend[0].clock += 1


@inner
def log_count(scaled_count: f32, scale: float) -> f32:
    return log(scaled_count * f32(1 / scale) + f32(PRIOR_COUNT))


@inner
def update_bias(t: Tables, situation: int) -> None:
    """Set `t.bias` to b_i = Σ_h θ_h log(count_h(i) + 0.1), unless the clock has not moved."""
    work, clock = t.work[0], t.trend[0].clock
    bias = t.bias[situation][: work.items]
    if work.bias_clock[situation] != clock:
        work.bias_clock[situation] = clock
        clear(bias)
        for rung in range(RUNGS):
            theta, counts = f32(t.shared[0].theta[situation, rung]), t.counts[rung]
            scale = t.trend[0].scale[rung]
            for item in range(len(bias)):
                bias[item] += theta * log_count(counts[item], scale)

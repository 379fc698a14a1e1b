"""Whether new item tables may be served. They are tried on the newest events, which the fit has not seen."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from freshrank.model.jit import Array
from freshrank.model.model import Model

HELD_OUT_SHARE = 0.02
FEWEST_HELD_OUT, MOST_HELD_OUT = 100, 5_000
WORST_RATIO = 0.8  # of trending's NDCG@10
STANDARD_ERRORS = 3
FEWEST_SAMPLES = 100  # of θ; with fewer, it has not met this stream
REHEARSED = 200_000


@dataclass
class Verdict:
    """Sums of NDCG@10, each term taken before its event was learned."""

    judged: float
    quality: float
    trending_quality: float
    finite: bool

    @property
    def fault(self) -> str | None:
        ours, theirs = self.quality, self.trending_quality
        if not self.finite:
            return "some of its numbers are not finite"
        # The terms lie between 0 and 1, so a sum's variance is at most about the sum.
        if ours < WORST_RATIO * theirs and theirs - ours > STANDARD_ERRORS * sqrt(ours + theirs):
            return (
                f"on {self.judged:,.0f} unseen events its NDCG@10 was {ours / self.judged:.3f} "
                f"and trending's {theirs / self.judged:.3f}"
            )
        return None


def rehearse(model: Model) -> None:
    """After an import θ knows nothing. Let it watch a model of its own learn the newest events online."""
    shared, users = model.items.tables.shared, model.users
    if shared["samples"].sum() < FEWEST_SAMPLES:
        owners, places = (column[-REHEARSED:] for column in users.in_time_order())
        understudy = Model.over(model.items)
        understudy.absorb(understudy.users.add(map(str, owners.tolist())), users.entries.take(places))


def hold_out(model: Model) -> tuple[Array, Array]:
    """Take the newest events out of the histories, as (owners, entries)."""
    times = model.users.entries["ts"]
    count = min(int(HELD_OUT_SHARE * len(times)), MOST_HELD_OUT)
    return model.take_after(
        np.partition(times, -count - 1)[-count - 1] if count >= FEWEST_HELD_OUT else np.inf
    )


def judge(model: Model, owners: Array, entries: Array) -> Verdict:
    """Learn the events that were held out, sampling nearly all."""
    t = model.items.tables
    settled, t.shared["samples"] = t.shared["samples"].copy(), 0
    model.absorb(owners, entries)
    t.shared["samples"] += settled
    judged, quality, trending_quality = model.items.take_quality()
    return Verdict(judged, quality, trending_quality, all(map(is_finite, (t.factors, t.rated, t.shared))))


def is_finite(table: Array) -> bool:
    return all(np.isfinite(table[field]).all() for field in table.dtype.names or ())

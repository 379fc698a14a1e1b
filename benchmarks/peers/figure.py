"""What a row reports, and how it is timed."""

import time
from dataclasses import asdict, dataclass


@dataclass
class Figure:
    """With a peer, `target` is how many times better ours must be. Without one, it is a bound on ours."""

    what: str
    ours: float
    unit: str
    target: float | None = None
    peer: str | None = None
    theirs: float | None = None
    more_is_better: bool = False
    note: str = ""

    @property
    def ratio(self):
        if self.peer is None:
            return None
        return self.ours / self.theirs if self.more_is_better else self.theirs / self.ours

    @property
    def met(self):
        if self.target is None:
            return None
        if self.peer:
            return bool(self.ratio >= self.target)
        return bool(self.ours >= self.target if self.more_is_better else self.ours <= self.target)

    def as_data(self):
        return asdict(self) | {"ratio": self.ratio, "met": self.met}

    def __str__(self):
        text = f"{self.what}: {_number(self.ours)} {self.unit}"
        if self.peer:
            text += f"; {self.peer} {_number(self.theirs)}; {_number(self.ratio)}×"
        if self.target is not None:
            bound = "at least" if self.peer or self.more_is_better else "at most"
            text += (
                f"; target {bound} {self.target:,g}{'×' * bool(self.peer)}: {'met' if self.met else 'MISSED'}"
            )
        return f"{text} ({self.note})" if self.note else text


def seconds(job, clock=time.process_time):
    """CPU time by default, which a busy machine disturbs less."""
    start = clock()
    job()
    return clock() - start


def in_turn(*jobs, rounds=3, clock=time.process_time):
    """Each job's best seconds. They take turns, so that a slow spell of the machine falls on all."""
    return [
        min(times)
        for times in zip(*([seconds(job, clock) for job in jobs] for _ in range(rounds)), strict=True)
    ]


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

"""When a chore is due."""

import time
from collections.abc import Callable

LARGEST_SHARE = 0.1  # of the time, for one chore


class Pace:
    """Every so many seconds, or more rarely if the chore is slow: no chore can starve the stream."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due = 0.0

    def run(self, chore: Callable[[], object]) -> None:
        started = time.monotonic()
        if started >= self._due:
            chore()
            self._due = started + max(self._seconds, (time.monotonic() - started) / LARGEST_SHARE)

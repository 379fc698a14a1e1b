"""Rows with no time happened in the order given, unless that order is by item: then they are shuffled.

Otherwise the last items of such a file would be a trend.
"""

from collections.abc import Sequence
from operator import eq
from typing import Any, TypeVar

from numpy.typing import NDArray

Places = TypeVar("Places", int, NDArray[Any])

SCRAMBLED = 2**32  # above every scrambled place


class Untimed:
    """Counts such rows, and sees how they are ordered."""

    def __init__(self) -> None:
        self.count = 0
        self._repeats = 0  # rows with the item of the row above
        self._last_item = ""

    def add(self, items: Sequence[str]) -> None:
        if items:
            self.count += len(items)
            self._repeats += sum(map(eq, items, [self._last_item, *items]))
            self._last_item = items[-1]

    @property
    def are_by_item(self) -> bool:
        return 2 * self._repeats > self.count


def scrambled(place: Places) -> Places:
    """A row's place in the shuffle, which is the same in every run. Arrays must be of `uint64`."""
    for _ in range(2):
        place = place * 2654435761 % SCRAMBLED
        place = place ^ place >> 16
    return place

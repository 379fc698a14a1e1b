"""The recommender in memory. The worker and the lookups run this same class over users from Redis."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from math import nan
from typing import Any, NamedTuple, Self

import numpy as np

from freshrank.errors import BadEvent, FreshrankError
from freshrank.events import Event, as_id
from freshrank.model import online, ranking, ratings
from freshrank.model.items import Items, key_of
from freshrank.model.jit import Array, f32
from freshrank.model.tables import ENTRY
from freshrank.model.users import Users
from freshrank.settings import ModelSettings

MAX_LIST_LENGTH = 10_000

log = logging.getLogger(__name__)


class Recommendation(NamedTuple):
    item: str
    score: float


class Ranking(list[Recommendation]):
    """Results, best first. `personal` is false for the fallback: what is trending, less what was seen."""

    def __init__(self, results: Iterable[Recommendation], personal: bool, generation: int) -> None:
        super().__init__(results)
        self.personal = personal
        self.generation = generation


class Model:
    """Learns from events as they come, and ranks at any moment. Keywords are `ModelSettings`.

    >>> model = Model()
    >>> model.learn([Event("ann", "tent"), Event("ann", "stove"), Event("bob", "tent")])
    3
    >>> [result.item for result in model.recommend("bob")]
    ['stove']
    """

    def __init__(self, **settings: Any) -> None:
        self.items = Items(ModelSettings.of(**settings))
        self.users = Users(self.items.shapes.user)
        self.skipped: Counter[str] = Counter()  # events of types that have no weight, by type

    @classmethod
    def over(cls, items: Items, users: Users | None = None) -> Self:
        model = cls.__new__(cls)
        model.items, model.skipped = items, Counter()
        model.users = Users(items.shapes.user) if users is None else users
        return model

    def learn(self, events: Event | Iterable[Event]) -> int:
        """Learn from events in the order given; return how many were new and of a known type.

        A rating outside the scale raises `BadEvent` before anything is learned.
        """
        accepts, known, skipped = self.items.settings.accepts, [], []
        for event in [events] if isinstance(events, Event) else events:
            if accepts(event):
                known.append(event)
            else:
                skipped.append(event.type)
        for name in skipped:
            if name not in self.skipped:
                log.warning(
                    "skipping events of type %r: give it a weight in type_weights to learn them", name
                )
            self.skipped[name] += 1
        return self.absorb(*self.entries_of(known, [key_of(e.id) if e.id else 0 for e in known]))

    def entries_of(self, events: Sequence[Event], keys: Sequence[int]) -> tuple[Array, Array]:
        """Valid events as their users' rows and their entries. Equal keys other than 0 mark copies."""
        items = self.items
        with items.lock:
            try:
                items.add([event.item for event in events])
            except UnicodeEncodeError as error:
                raise BadEvent(f"item {error.object!a} is not valid Unicode") from None
            row_of, type_row, now = items.row_of, items.add_type, time.time
            entries = [
                (
                    now() if e.ts is None else e.ts,
                    key,
                    row_of[e.item],
                    nan if e.rating is None else e.rating,
                    type_row(e.type),
                    False,
                    False,
                    0,
                )
                for e, key in zip(events, keys, strict=True)
            ]
            return self.users.add([event.user for event in events]), np.array(entries, ENTRY)

    def absorb(self, owners: Array, entries: Array, frozen: bool = False) -> int:
        """Add entries to their owners' histories and learn from them. If `frozen`, items do not learn."""
        users = self.users
        with self.items.lock:
            self._fold(owners)
            users.make_room(owners)
            added = online.learn(self.items.tables, users.rows, users.entries, owners, entries, frozen)
            self._fold(owners)
            return added

    def rebuild(self, threads: int | None = None) -> None:
        """Fit both heads again from the histories."""
        from freshrank.model.rebuild import refit  # brings scipy, which a lookup should not wait for

        with self.items.lock:
            refit(self.items, self.users, threads)
            self.items.generation += 1

    def recommend(self, user: str, n: int = 10) -> Ranking:
        """The n best items that the user has not met; fewer only if there are no more."""
        with self.items.lock:
            rows = self.users.find([as_id(user, "user")])
            [items], [scores] = self.rank(rows, n)
            personal = ranking.is_personal(self.items.tables, self.users.rows, self.users.entries, rows[0])
            return self._ranking(items, scores, personal)

    def rank(self, rows: Array, n: int) -> tuple[Array, Array]:
        """Item rows and scores for many users at once. A list that runs out of items ends in -1."""
        items, scores = _empty_lists(len(rows), n)
        with self.items.lock:
            if n:
                self._fold(rows)
                ranking.rank(self.items.tables, self.users.rows, self.users.entries, rows, items, scores)
        return items, scores

    def predict(self, user: str, item: str) -> float:
        """The rating that the user would give. For strangers and unknown items it nears the mean."""
        with self.items.lock:
            rows = self.users.find([as_id(user, "user")])
            self._fold(rows)
            item_row = self.items.row_of.get(as_id(item, "item"), -1)
            return ratings.predict(self.items.tables, self.users.rows, self.users.entries, rows[0], item_row)

    def similar(self, item: str, n: int = 10) -> Ranking:
        """The items most like this one; none if it is unknown."""
        [items], [scores] = _empty_lists(1, n)
        with self.items.lock:
            row = self.items.row_of.get(as_id(item, "item"))
            if row is not None and n:
                ranking.similar(self.items.tables, row, items, scores)
            return self._ranking(items, scores, personal=False)

    def _fold(self, rows: Array) -> None:
        online.fold(self.items.tables, self.users.rows, self.users.entries, rows)

    def _ranking(self, items: Array, scores: Array, personal: bool) -> Ranking:
        names = self.items.names
        results = zip(items.tolist(), scores.tolist(), strict=True)
        return Ranking(
            [Recommendation(names[item], score) for item, score in results if item >= 0],
            personal,
            self.items.generation,
        )


def _empty_lists(count: int, n: int) -> tuple[Array, Array]:
    if not 0 <= n <= MAX_LIST_LENGTH:
        raise FreshrankError(f"n must be from 0 to {MAX_LIST_LENGTH:,}, not {n}")
    return np.full((count, n), -1, np.int32), np.zeros((count, n), f32)

"""Lookups on the live model, scored at the moment of asking."""

import time
from contextlib import suppress
from threading import Lock

from freshrank.events import Event, as_id
from freshrank.model.model import Model, Ranking
from freshrank.settings import Settings
from freshrank.store import records, shards
from freshrank.store.replica import Replica
from freshrank.store.store import Stale, Store

FRESH_SECONDS = 0.02  # lookups within this time share one look at the item tables' feed


class Recommender:
    """`Model`'s lookups over Redis. It writes nothing, and threads may share it.

    What is not given comes from the settings. The first lookup loads the item tables into memory.
    """

    def __init__(self, redis_url: str | None = None, namespace: str | None = None) -> None:
        given = {"redis_url": redis_url, "namespace": namespace}
        settings = Settings.load(None, **{name: value for name, value in given.items() if value is not None})
        self._store = Store(settings.redis_url, settings.namespace)
        self._lock = Lock()
        self._replica: Replica | None = None
        self._fresh_until = 0.0

    def recommend(self, user: str, n: int = 10) -> Ranking:
        """The n best items that the user has not met; what is trending, for a stranger."""
        return self._model(user).recommend(user, n)

    def predict(self, user: str, item: str) -> float:
        """The rating that the user would give, within the scale."""
        return self._model(user).predict(user, item)

    def similar(self, item: str, n: int = 10) -> Ranking:
        """The items most like this one; none if it is unknown."""
        return self._model().similar(item, n)

    def history(self, user: str) -> list[Event]:
        """The user's stored events, oldest first."""
        with self._store.reaching():
            self._store.check_format()
            [(name, blob)] = shards.load(self._store, [as_id(user, "user")]).items()
            return records.events_of(self._store, name, blob)

    def _model(self, *users: str) -> Model:
        with self._store.reaching():
            blobs = shards.load(self._store, [as_id(user, "user") for user in users])
            with self._lock:
                items = self._current().items
            with items.lock:
                return records.unpack(self._store, items, blobs)

    def _current(self) -> Replica:
        if self._replica and time.monotonic() >= self._fresh_until:
            replica, self._replica = self._replica, None  # an error halfway would leave it half updated
            with suppress(Stale), replica.items.lock:
                replica.follow()
                self._replica = replica
            self._fresh_until = time.monotonic() + FRESH_SECONDS
        if self._replica is None:
            self._replica = Replica.load(self._store)
        return self._replica

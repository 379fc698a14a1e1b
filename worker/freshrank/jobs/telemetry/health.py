"""Whether a worker is alive, and whether it is ready."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from redis import RedisError

WEDGED_SECONDS = 300  # every wait for Redis or Kafka gives up far sooner


class Health:
    """The worker's thread writes this and others read it, so a probe never waits for Redis or Kafka."""

    def __init__(self) -> None:
        self.trouble: str | None = "starting"  # holds no users' text: anyone who reaches the port reads it
        self._loading = True
        self._moved = time.monotonic()

    @contextmanager
    def step(self, loading: bool = False) -> Iterator[None]:
        self._moved, self._loading = time.monotonic(), loading
        try:
            yield
        except RedisError as error:
            self.trouble = f"Redis does not answer, or refuses ({type(error).__name__})"
            raise
        finally:
            self._moved, self._loading = time.monotonic(), False

    def why_dead(self) -> str | None:
        """Only what a restart would mend. Loading has no limit: it would take as long the next time."""
        loading, still = self._loading, time.monotonic() - self._moved
        return f"the loop has not moved for {still:.0f} s" if still > WEDGED_SECONDS and not loading else None

    def why_not_ready(self) -> str | None:
        return self.why_dead() or self.trouble or ("loading the model" if self._loading else None)

"""The connection to one namespace of one Redis."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from freshrank.errors import FreshrankError, Unreachable
from freshrank.store.keys import FORMAT, Keys, ShardKeys

CONNECT_SECONDS = 5
ANSWER_SECONDS = 30


class Stale(Exception):
    """What this process holds in memory is not what Redis has any more: load it again."""


class Store:
    def __init__(self, url: str, namespace: str, answer_seconds: float = ANSWER_SECONDS) -> None:
        self.client: Any = _client(url, answer_seconds)
        self.namespace = namespace
        self.keys = Keys(namespace)
        self.scripts = {
            script.name.removesuffix(".lua"): self.client.register_script(script.read_text("utf-8"))
            for script in files("freshrank.store").joinpath("lua").iterdir()
        }
        where = self.client.get_connection_kwargs()
        self.address = where.get("path") or f"{where.get('host', 'localhost')}:{where.get('port', 6379)}"

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turn Redis's errors into one line that names the address."""
        try:
            yield
        except (redis.ConnectionError, redis.TimeoutError) as error:
            raise Unreachable(f"cannot reach Redis at {self.address}: {error}") from None
        except redis.RedisError as error:
            raise FreshrankError(f"Redis at {self.address} refused: {str(error)[-300:]}") from None
        except Stale:
            raise FreshrankError(f"Redis at {self.address} has lost writes meanwhile: try again") from None

    def check_format(self) -> None:
        stored = self.client.hget(self.keys.meta, "format")
        if stored is not None and int(stored) != FORMAT:
            raise FreshrankError(
                f"namespace {self.namespace!r} is stored in format {int(stored)}, "
                f"and this freshrank reads format {FORMAT}: upgrade it"
            )

    def pipeline(self) -> Any:
        return self.client.pipeline(transaction=False)

    def ask_shards(self, command: Callable[[Any, ShardKeys], object]) -> list[Any]:
        """Send `command(pipeline, shard)` for every shard in one round trip; return the answers."""
        pipeline = self.pipeline()
        for shard in self.keys.shards:
            command(pipeline, shard)
        return list(pipeline.execute())


def _client(url: str, answer_seconds: float) -> redis.Redis:
    try:
        parts = urlsplit(url)
        # An unescaped / or # in a password would turn its first half into the address that errors show.
        if parts.scheme != "unix" and url.count("@") > parts.netloc.count("@"):
            raise ValueError
        client = redis.Redis.from_url(
            url,
            socket_connect_timeout=min(CONNECT_SECONDS, answer_seconds),
            socket_timeout=answer_seconds,
            retry=Retry(NoBackoff(), 0),  # a script that timed out may have run: never send it again blind
        )
        pool = client.connection_pool
        pool.connection_kwargs["decode_responses"] = False  # a URL shared with an application may ask for it
        pool.connection_class(**pool.connection_kwargs)  # fails now, not later, on an unknown ?option
        return client
    except (ValueError, TypeError):
        raise FreshrankError(
            "redis_url must look like redis://[user:password@]host:port, with the password percent-encoded"
        ) from None

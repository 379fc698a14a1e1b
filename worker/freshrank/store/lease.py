"""One rebuild at a time across all machines. A dead one's lease runs out by itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event as Flag
from threading import Thread

from redis import RedisError
from redis.exceptions import LockError

from freshrank.store.store import Store

LEASE_SECONDS = 20


@contextmanager
def holding(
    store: Store, token: str, waiting: Callable[[], None], renewed: Callable[[], None]
) -> Iterator[None]:
    """Wait for the lease and keep it through the block, calling `renewed` each time that it is extended."""
    lock = store.client.lock(store.keys.lease, timeout=LEASE_SECONDS, thread_local=False)
    while not lock.acquire(token=token, blocking_timeout=0.5):
        waiting()
    done = Flag()

    def keep() -> None:
        while not done.wait(LEASE_SECONDS / 5):
            with suppress(RedisError, LockError):  # if it stays lost, the switch is refused
                lock.reacquire()
                renewed()

    keeper = Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()
        with suppress(RedisError):
            free(store, token)


def free(store: Store, token: str) -> None:
    """Give the lease up, if `token` still holds it."""
    with suppress(LockError):
        store.client.lock(store.keys.lease).do_release(token)


def is_held(store: Store) -> bool:
    return bool(store.client.exists(store.keys.lease))

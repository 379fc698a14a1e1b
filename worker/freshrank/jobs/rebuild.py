"""A rebuild from Redis to Redis, beside running workers. It writes no user's record."""

import os
import signal
import sys
import time
from threading import Thread
from uuid import uuid4

from freshrank.errors import FreshrankError
from freshrank.jobs import refresh
from freshrank.model.items import Items
from freshrank.model.model import Model
from freshrank.model.rebuild import refit
from freshrank.progress import Progress, silent
from freshrank.settings import Settings
from freshrank.store import generations, lease, records, shards
from freshrank.store.generations import Manifest
from freshrank.store.replica import Replica, carry_over_shared
from freshrank.store.store import Store


def rebuild(settings: Settings, progress: Progress = silent, token: str = "") -> Manifest | None:
    """Publish a new generation and write everyone's list from it; or None if there are no events."""
    store = Store(settings.redis_url, settings.namespace)
    token, replaced = token or uuid4().hex, None

    def watch() -> None:
        if replaced:
            shards.watch(store, replaced.number, 2 * lease.LEASE_SECONDS)

    with (
        store.reaching(),
        lease.holding(store, token, lambda: progress("Waiting for another rebuild", None), watch),
    ):
        replaced = generations.current(store)
        if replaced is None or not shards.count_events(store):
            return None
        started = time.time()
        generations.drop_old(store)

        # 1. Read every history. From now on, each commit also leaves a copy for step 3.
        shards.unwatch(store)
        watch()
        items = Items(settings.model(replaced.model_settings), generations.reserve(store))
        carry_over_shared(store, replaced.number, items)
        blobs: dict[str, bytes] = {}
        for chunk, share in shards.scan(store):
            blobs |= chunk
            progress("Reading histories", share)
        model = records.unpack(store, items, blobs)
        del blobs

        # 2. Fit both heads.
        progress("Fitting", None)
        events = len(model.users.entries)
        refit(items, model.users, settings.threads)

        # 3. Learn what has come since, and switch.
        catch_up(store, model)
        progress("Publishing", None)
        manifest = Manifest(
            items.generation, items.settings.model_dump(), time.time(), events, time.time() - started
        )
        place = generations.publish(store, items, manifest, token)

        # 4. Close the shards to the old generation, and learn what they took until then.
        generations.align(store, items.settings)
        replica = Replica(store, items, place)
        catch_up(store, model)
        replica.sync()
        replaced = None
        shards.unwatch(store)
        generations.drop_old(store)

        # 5. Idle users' lists are from the old tables.
        del model
        refresh.sweep(replica, settings.list_length, progress)
        generations.mark_swept(store, manifest.number)
        return manifest


def catch_up(store: Store, model: Model) -> None:
    """Learn the histories that have changed. What the model has already, it knows by its key."""
    changed = records.unpack(store, model.items, shards.take_changed(store)).users
    owners, places = changed.in_time_order()
    model.absorb(model.users.add(changed.row_of)[owners], changed.entries[places])


def main() -> None:
    """As the worker's child: the lease's token is the argument, and the settings come on stdin."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the worker's to handle
    settings, token = Settings.model_validate_json(sys.stdin.buffer.readline()), sys.argv[1]

    def end_with_the_worker() -> None:
        os.read(sys.stdin.fileno(), 1)  # the kernel closes the pipe however the worker ends
        lease.free(Store(settings.redis_url, settings.namespace), token)
        os._exit(1)

    Thread(target=end_with_the_worker, daemon=True).start()
    try:
        rebuild(settings, token=token)
    except FreshrankError as error:
        sys.exit(f"rebuild: {error}")


if __name__ == "__main__":
    main()

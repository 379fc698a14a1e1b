"""A rebuild from Redis to Redis, beside running workers. It writes no user's record."""

import os
import signal
import sys
import time
from threading import Thread

import numpy as np

from freshrank.errors import FreshrankError
from freshrank.jobs.handover import finish, handing_over
from freshrank.logs import logged
from freshrank.model import gate
from freshrank.model.items import Items
from freshrank.model.model import Model
from freshrank.model.rebuild import refit
from freshrank.model.tables import RETIRED
from freshrank.progress import Progress, silent
from freshrank.settings import Settings
from freshrank.store import erasure, generations, lease, names, records, shards
from freshrank.store.generations import Manifest
from freshrank.store.replica import Replica, carry_over_shared
from freshrank.store.store import Store


def rebuild(
    settings: Settings, progress: Progress = silent, token: str = "", force: bool = False
) -> Manifest | None:
    """Publish a new generation and write everyone's list from it; or None if there have been no events."""
    store = Store(settings.redis_url, settings.namespace)
    with handing_over(store, progress, token) as handover:
        replaced, changes, started = generations.current(store), shards.count_changes(store), time.time()
        if replaced is None or not changes:
            return None
        generations.drop_old(store)

        # 1. Read every history.
        handover.watch(replaced.number)
        items = Items(settings.model(replaced.model_settings), generations.reserve(store))
        carry_over_shared(store, replaced.number, items)
        model, events = read(store, items, progress)

        # 2. Fit both heads to all but the newest events, and try them on those.
        progress("Fitting", None)
        gate.rehearse(model)
        held_out = gate.hold_out(model)
        refit(items, model.users, settings.threads)
        verdict = gate.judge(model, *held_out)
        if verdict.fault and not (force and verdict.finite):
            refusal = f"the last rebuild was not published: {verdict.fault}"
            generations.hold(store, refusal)
            handover.unwatch()
            raise FreshrankError(refusal + "; `freshrank rebuild --force` overrules that" * verdict.finite)

        # 3. Learn what has come since, write the tables aside, and switch.
        handover.catch_up(model)
        progress("Publishing", None)
        fitted = time.time()
        manifest = Manifest(
            items.generation, items.settings.model_dump(), fitted, events, fitted - started, changes
        )
        if verdict.judged:
            manifest.quality = verdict.quality / verdict.judged
            manifest.trending_quality = verdict.trending_quality / verdict.judged
        generations.write(store, items)
        replica = Replica(
            store, items, generations.stage(store, manifest, handover.token, items.tables.shared.tobytes())
        )
        handover.switch(model, replica, manifest, time.time() - fitted)

        # 4. Write every list.
        del model
        finish(replica, settings.list_length, progress)
        return manifest


def read(store: Store, items: Items, progress: Progress) -> tuple[Model, int]:
    """The histories that retention spares, less the retired items; and how many events they hold in all."""
    rules, blobs = items.settings, dict[str, bytes]()
    for chunk, share in shards.scan(store):
        blobs |= erasure.expire(store, rules, chunk)
        progress("Reading histories", share)
    model = records.unpack(store, items, blobs)
    entries = model.users.entries

    retired = names.idle(store, items.keys[: len(items)], rules.item_retention_days or np.inf)
    if not rules.expire_ratings:
        retired[entries["item"][entries["rated"]]] = False
    items.tables.flags[: len(items)] = RETIRED * retired
    if retired.any():
        model.users.keep(~retired[entries["item"]])
    return model, len(entries)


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
        with logged(settings):
            rebuild(settings, token=token)
    except FreshrankError as error:
        sys.exit(f"rebuild: {error}")


if __name__ == "__main__":
    main()

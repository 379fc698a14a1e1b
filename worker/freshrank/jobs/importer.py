"""`freshrank import`: a file straight into Redis, by the worker's own ingest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from freshrank.events import Event
from freshrank.jobs.batch import Batch
from freshrank.jobs.ingest import ingest
from freshrank.jobs.progress import Progress
from freshrank.jobs.rebuild import rebuild
from freshrank.model.items import key_of
from freshrank.settings import ModelSettings, Settings
from freshrank.sources.files import EventFile
from freshrank.sources.survey import Survey, survey, usable_events
from freshrank.store import generations
from freshrank.store.generations import Manifest
from freshrank.store.replica import Replica
from freshrank.store.store import Stale, Store

BATCH_SIZE = 50_000


@dataclass
class Imported(Survey):
    added: int  # the usable rows less those that the histories had already
    generation: Manifest | None


def import_file(settings: Settings, path: Path, progress: Progress) -> Imported:
    file, store = EventFile(path), Store(settings.redis_url, settings.namespace)
    with store.reaching():
        stored = generations.current(store)
        rules = settings.model(stored.model_settings if stored else None)
        found = survey(file, rules, partial(progress, "Checking"))
        added = _add(store, rules, usable_events(file, rules, partial(progress, "Importing")))
    return Imported(found.usable, found.skipped, added, rebuild(settings, progress))


def _add(store: Store, rules: ModelSettings, events: Iterable[Event]) -> int:
    """Lists stay owed, for the rebuild to write."""
    replica, added = None, 0
    for batch in _batches(events):
        while True:
            try:
                if replica is None:
                    generations.align(store, rules)
                    replica = Replica.load(store)
                ingest(replica, batch)
                replica.sync()
                break
            except Stale:  # what was committed of the batch is then known by its keys
                replica = None
        added += batch.added
    return added


def _batches(events: Iterable[Event]) -> Iterator[Batch]:
    """A row with no id is known by its values, and by how many equal rows the file has before it.

    So a file that is read again adds only its new rows, wherever in it they are.
    """
    batch, times_seen = Batch(), Counter[int]()
    for event in events:
        values = key_of(f"{event.user}\0{event.item}\0{event.type}\0{event.rating}\0{event.ts}")
        times_seen[values] += 1
        batch.add(event, f"{values}:{times_seen[values]}")
        if len(batch.events) == BATCH_SIZE:
            yield batch
            batch = Batch()
    if batch.events:
        yield batch

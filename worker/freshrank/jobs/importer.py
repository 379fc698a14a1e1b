"""`freshrank import`: files straight into Redis, by the worker's own ingest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from freshrank.events import Event
from freshrank.jobs.batch import Batch
from freshrank.jobs.ingest import ingest_all
from freshrank.jobs.rebuild import rebuild
from freshrank.progress import Progress
from freshrank.settings import Settings
from freshrank.sources.survey import Survey
from freshrank.sources.timeline import read_timeline
from freshrank.store import generations
from freshrank.store.generations import Manifest
from freshrank.store.store import Store

BATCH_SIZE = 50_000


@dataclass
class Imported(Survey):
    added: int  # the usable rows less those that the histories had already
    generation: Manifest | None


def import_files(settings: Settings, paths: Sequence[Path], progress: Progress) -> Imported:
    store = Store(settings.redis_url, settings.namespace)
    with store.reaching():
        stored = generations.current(store)
        rules = settings.model(stored.model_settings if stored else None)
        with read_timeline(paths, settings, rules, progress) as timeline:
            added = ingest_all(store, rules, _batches(timeline.events(partial(progress, "Importing"))))
    return Imported(timeline.survey.usable, timeline.survey.skipped, added, rebuild(settings, progress))


def _batches(events: Iterable[tuple[Event, int]]) -> Iterator[Batch]:
    """A row with no id is known by its values, and by how many equal rows the file has before it.

    So a file that is read again adds only its new rows, wherever in it they are.
    """
    batch = Batch()
    for event, number in events:
        batch.add(event, f"{event.user}\0{event.item}\0{event.type}\0{event.rating}\0{event.ts}\0{number}")
        if len(batch.events) == BATCH_SIZE:
            yield batch
            batch = Batch()
    if batch.events:
        yield batch

"""`freshrank import`: files straight into Redis. The closing rebuild does the learning."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from freshrank.events import Event, key_of, spelled_key, type_key
from freshrank.jobs.batch import Batch
from freshrank.jobs.rebuild import rebuild
from freshrank.progress import Progress
from freshrank.settings import ModelSettings, Settings
from freshrank.sources.survey import Survey
from freshrank.sources.timeline import read_timeline
from freshrank.store import erasure, generations, histories
from freshrank.store.generations import Manifest
from freshrank.store.keys import shard_of
from freshrank.store.names import save_names
from freshrank.store.records import STORED_ENTRY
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
            generations.align(store, rules)
            batches = _batches(timeline.events(partial(progress, "Importing")))
            added = sum(_add(store, rules, batch) for batch in batches)
    return Imported(timeline.survey.usable, timeline.survey.skipped, added, rebuild(settings, progress))


def _add(store: Store, rules: ModelSettings, batch: Batch) -> int:
    erasure.forget(store, batch.forgets)
    save_names(store, {event.item for event in batch.events}, {event.type for event in batch.events})
    groups, added = defaultdict(list), 0
    for event, key in zip(batch.events, batch.keys, strict=True):
        groups[shard_of(event.user)].append((event, key))
    for group in groups.values():
        rows, ids = dict[str, int](), defaultdict(list)
        owners = np.array([rows.setdefault(event.user, len(rows)) for event, _ in group])
        entries = np.array(
            [(e.ts, key, key_of(e.item), e.rating, type_key(e.type)) for e, key in group], STORED_ENTRY
        )
        for event, _ in group:
            if event.id is not None and spelled_key(event.id) is None:
                ids[event.user].append(event.id)
        added += histories.extend(store, rules, list(rows), owners, entries, ids)
    return added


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
    yield batch

"""`freshrank dead-letters retry`: read the letters again, under today's settings."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from freshrank.errors import BadEvent
from freshrank.jobs import refresh
from freshrank.jobs.batch import Batch
from freshrank.jobs.decode import contents_of, take
from freshrank.jobs.ingest import ingest_all
from freshrank.settings import Settings
from freshrank.sources.messages import Reader
from freshrank.store import dead_letters, generations
from freshrank.store.dead_letters import DeadLetter
from freshrank.store.store import Store


@dataclass
class Retried:
    mended: int = 0  # letters that are gone
    added: int = 0  # their events, less those that the histories had already
    left: int = 0


def retry(store: Store, settings: Settings, topic: str | None = None, reason: str = "") -> Retried:
    """A letter goes only after its events are in, and they are known by their keys: so each counts once."""
    retried = Retried()
    if not (stored := generations.current(store)):
        return retried
    reader = Reader(settings, stored.model_settings)

    def batches() -> Iterator[Batch]:
        for shard, letters in dead_letters.pages(store, topic, reason):
            batch, verdicts = Batch(), dict[str, DeadLetter | None]()
            for letter in letters:
                verdicts[letter.source] = None
                for place, (_, content) in enumerate(contents_of(letter, reader)):
                    # An unknown type stays a letter too: a weight may be all that it lacks.
                    if isinstance(content, BadEvent):
                        verdicts[letter.source] = replace(letter, reason=str(content))
                    else:
                        take(batch, letter, place, content)
            yield batch  # and is resumed once that is committed
            retried.mended += dead_letters.amend(store, shard, verdicts)

    retried.added = ingest_all(store, reader.rules, batches())
    retried.left = dead_letters.usage(store).letters
    refresh.pay_all(store, settings.list_length)
    return retried

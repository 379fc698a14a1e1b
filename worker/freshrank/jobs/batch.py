"""A batch: valid events, and for each shard a ledger of what else its commit holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from freshrank.errors import BadEvent
from freshrank.events import MAX_TIME, Event
from freshrank.model.items import key_of
from freshrank.settings import ModelSettings
from freshrank.sources.kafka import Message
from freshrank.sources.mapping import decode_message
from freshrank.store.keys import shard_of
from freshrank.store.shards import DeadLetter, Ledger


@dataclass
class Batch:
    events: list[Event] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)  # by which a history knows a copy of each event
    ledgers: defaultdict[int, Ledger] = field(default_factory=lambda: defaultdict(Ledger))
    added: int = 0  # events committed so far that were not copies

    def add(self, event: Event, origin: str) -> None:
        """An event with no id is known by its origin, which is the same each time that it is read."""
        self.events.append(event)
        self.keys.append(key_of(origin if event.id is None else event.id))


def decode(
    polled: Mapping[str, Sequence[Message]], offsets: Sequence[Mapping[str, int]], settings: ModelSettings
) -> Batch:
    """Each message becomes an event, a count or a dead letter, unless its shard's `offsets` are past it."""
    batch = Batch()
    for partition, messages in polled.items():
        stored = [shard.get(partition) for shard in offsets]
        touched = set()
        for message in messages:
            shard, fault = 0, None  # shard 0 takes what names no user
            try:
                event = decode_message(message.value)
                shard = shard_of(event.user)
                known = settings.accepts(event)
            except BadEvent as error:
                fault = str(error)
            if message.offset < (stored[shard] or 0):
                continue
            touched.add(shard)
            if fault is not None:
                letter = DeadLetter(fault, message.topic, message.partition, message.offset, message.value)
                batch.ledgers[shard].dead.append(letter)
            elif known:
                sent = (message.timestamp or 0) / 1000  # a producer can put anything here
                if event.ts is None and 0 < sent < MAX_TIME:
                    event.ts = sent
                # The time tells apart the same offset of a topic that was made again.
                batch.add(event, f"{partition}:{message.offset}:{message.timestamp}")
            else:
                batch.ledgers[shard].skipped[event.type] += 1
        for shard in touched:
            batch.ledgers[shard].offsets[partition] = stored[shard], messages[-1].offset + 1
    return batch

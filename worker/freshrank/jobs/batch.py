"""A batch: valid events, and for each shard a ledger of what else its commit holds."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from freshrank.errors import BadEvent, UnknownType
from freshrank.events import CLOCK_SKEW, FORGET, Event, key_of, key_of_id
from freshrank.products import Product
from freshrank.sources.kafka import Message
from freshrank.sources.mapping import MAX_RECORD_SIZE
from freshrank.sources.messages import Reader, sent_at
from freshrank.store.dead_letters import DeadLetter
from freshrank.store.keys import shard_of
from freshrank.store.shards import Ledger

Content = Event | Product | BadEvent


@dataclass
class Batch:
    events: list[Event] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)  # by which a history knows a copy of each event
    doubted: set[int] = field(default_factory=set)  # keys of events whose own time was missing or wrong
    forgets: list[Event] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    ledgers: defaultdict[int, Ledger] = field(default_factory=lambda: defaultdict(Ledger))
    added: int = 0  # events committed so far that were not copies
    conflicts: int = 0  # shards done again, because another process had written one of their users
    usable: Counter[str] = field(default_factory=Counter)  # events and products, by topic
    unknown: Counter[str] = field(default_factory=Counter)  # events of unknown types, by topic
    read_at: float = field(default_factory=time.time)

    @property
    def dead_letters(self) -> list[DeadLetter]:
        return [letter for ledger in self.ledgers.values() for letter in ledger.dead]

    def add(self, event: Event, origin: str) -> None:
        """An event with no id is known by its origin, which is the same each time that it is read."""
        if event.type == FORGET:
            if event.ts:  # what came before it may bear a later time, by another clock
                times = (e.ts for e in self.events if e.user == event.user and e.ts)
                event.ts = max([event.ts, *(ts for ts in times if ts <= event.ts + CLOCK_SKEW)])
            self.forgets.append(event)
        else:
            self.events.append(event)
            self.keys.append(key_of_id(event.id) if event.id else key_of(origin))

    def take(self, message: Message, place: int, content: Event | Product) -> None:
        if isinstance(content, Event):
            # The time tells apart the same offset of a topic that was made again.
            origin = f"{message.topic}:{message.partition}:{message.offset}:{message.timestamp}:{place}"
            self.add(content, origin)
            # The time of reading would put it after a request to forget it that is still to be read.
            if (content.ts is None or content.ts > self.read_at + CLOCK_SKEW) and content.type != FORGET:
                content.ts = sent_at(message)
                self.doubted.add(self.keys[-1])
        else:
            self.products.append(content)

    def refuse(self, message: Message, shard: int, error: BadEvent, reader: Reader) -> None:
        if isinstance(error, UnknownType):
            self.ledgers[shard].skipped[error.name] += 1
            self.unknown[message.topic] += 1
        else:
            # Enough of an oversize message to be refused again, and so little that none can fill the store.
            value, key = (part and part[: MAX_RECORD_SIZE + 1] for part in (message.value, message.key))
            place = message.topic, message.partition, message.offset
            letter = DeadLetter(str(error), *place, value, key, message.timestamp, reader.users_in(message))
            self.ledgers[shard].dead.append(letter)


def decode(
    polled: Mapping[str, Sequence[Message]], offsets: Sequence[Mapping[str, int]], reader: Reader
) -> Batch:
    """Each message becomes events, counts, a product or a dead letter. A shard skips what it is past."""
    batch = Batch()
    for partition, messages in polled.items():
        stored = [shard.get(partition) for shard in offsets]
        touched, usable = set(), 0
        for message in messages:
            for place, (shard, content) in enumerate(contents_of(message, reader)):
                if message.offset >= (stored[shard] or 0):
                    touched.add(shard)
                    if isinstance(content, BadEvent):
                        batch.refuse(message, shard, content, reader)
                    else:
                        batch.take(message, place, content)
                        usable += 1
        batch.usable[messages[0].topic] += usable
        for shard in touched:
            batch.ledgers[shard].offsets[partition] = stored[shard], messages[-1].offset + 1
    return batch


def contents_of(message: Message, reader: Reader) -> list[tuple[int, Content]]:
    """What a message holds, and the shard of each. One bad event makes a dead letter of all of it."""
    shard = 0  # takes what names no user
    contents: list[tuple[int, Content]] = []
    try:
        read = reader.read(message)
        if isinstance(read, Product):
            return [(shard, read)]
        for event in read:
            shard = shard_of(event.user)
            try:
                reader.rules.check(event)
                contents.append((shard, event))
            except UnknownType as error:
                contents.append((shard, error))
    except BadEvent as error:
        return [(shard, error)]
    return contents

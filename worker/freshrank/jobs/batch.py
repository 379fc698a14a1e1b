"""A batch: valid events, and for each shard a ledger of what else its commit holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from freshrank.errors import BadEvent, UnknownType
from freshrank.events import MAX_TIME, Event
from freshrank.model.items import key_of
from freshrank.products import Product
from freshrank.settings import ModelSettings
from freshrank.sources.kafka import Message
from freshrank.sources.mapping import Mapper
from freshrank.sources.products import decode_product
from freshrank.store.keys import shard_of
from freshrank.store.shards import DeadLetter, Ledger

Content = Event | Product | BadEvent


@dataclass
class Batch:
    events: list[Event] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)  # by which a history knows a copy of each event
    products: list[Product] = field(default_factory=list)
    ledgers: defaultdict[int, Ledger] = field(default_factory=lambda: defaultdict(Ledger))
    added: int = 0  # events committed so far that were not copies

    def add(self, event: Event, origin: str) -> None:
        """An event with no id is known by its origin, which is the same each time that it is read."""
        self.events.append(event)
        self.keys.append(key_of(origin if event.id is None else event.id))


def decode(
    polled: Mapping[str, Sequence[Message]],
    offsets: Sequence[Mapping[str, int]],
    mapper: Mapper,
    rules: ModelSettings,
    catalogue_topic: str | None = None,
) -> Batch:
    """Each message becomes events, counts, a product or a dead letter. A shard skips what it is past."""
    batch = Batch()
    for partition, messages in polled.items():
        stored = [shard.get(partition) for shard in offsets]
        touched = set()
        for message in messages:
            for place, (shard, content) in enumerate(_contents(message, mapper, rules, catalogue_topic)):
                if message.offset >= (stored[shard] or 0):
                    touched.add(shard)
                    _file(batch, shard, partition, message, place, content)
        for shard in touched:
            batch.ledgers[shard].offsets[partition] = stored[shard], messages[-1].offset + 1
    return batch


def _contents(
    message: Message, mapper: Mapper, rules: ModelSettings, catalogue_topic: str | None
) -> list[tuple[int, Content]]:
    """What a message holds, and the shard of each. One bad event makes a dead letter of all of it."""
    shard = 0  # takes what names no user
    contents: list[tuple[int, Content]] = []
    try:
        if message.topic == catalogue_topic:
            return [(shard, decode_product(message.value, message.key))]
        for event in mapper.from_json(message.value, message.topic):
            shard = shard_of(event.user)
            try:
                rules.check(event)
                contents.append((shard, event))
            except UnknownType as error:
                contents.append((shard, error))
    except BadEvent as error:
        return [(shard, error)]
    return contents


def _file(batch: Batch, shard: int, partition: str, message: Message, place: int, content: Content) -> None:
    if isinstance(content, Event):
        sent = (message.timestamp or 0) / 1000  # a producer can put anything here
        if content.ts is None and 0 < sent < MAX_TIME:
            content.ts = sent
        # The time tells apart the same offset of a topic that was made again.
        batch.add(content, f"{partition}:{message.offset}:{message.timestamp}:{place}")
    elif isinstance(content, Product):
        batch.products.append(content)
    elif isinstance(content, UnknownType):
        batch.ledgers[shard].skipped[content.name] += 1
    else:
        letter = DeadLetter(str(content), message.topic, message.partition, message.offset, message.value)
        batch.ledgers[shard].dead.append(letter)

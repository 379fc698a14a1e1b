"""What a Kafka message holds, under the given settings."""

import msgspec

from freshrank.events import MAX_TIME, Event
from freshrank.products import Product
from freshrank.settings import Settings
from freshrank.sources.framing import Unframer
from freshrank.sources.kafka import Message
from freshrank.sources.mapping import Mapper
from freshrank.sources.products import decode_product


class Reader:
    def __init__(self, settings: Settings) -> None:
        self.unframer = Unframer(settings)
        self._mapper = Mapper(settings)
        self._catalogue_topic = settings.catalogue_topic

    def read(self, message: Message) -> list[Event] | Product:
        """Raises `BadEvent` if the fault is the message's, and `Paused` if it is the registry's."""
        body, topic = self.unframer.open(message.value), message.topic
        if topic == self._catalogue_topic:
            return decode_product(msgspec.json.encode(body) if isinstance(body, dict) else body, message.key)
        mapper = self._mapper
        events = mapper.from_record(body, topic) if isinstance(body, dict) else mapper.from_json(body, topic)
        for event in events:
            # A producer can put anything in a record's time.
            if event.ts is None and 0 < (sent := (message.timestamp or 0) / 1000) < MAX_TIME:
                event.ts = sent
        return events

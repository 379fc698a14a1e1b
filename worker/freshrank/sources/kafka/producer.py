"""Sending events, for `Recommender.send`, `freshrank replay` and the demo."""

from collections import deque
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from kafka import KafkaProducer

from freshrank.events import Event
from freshrank.settings import Settings
from freshrank.sources.kafka.link import BOOTSTRAP_MS, CLOSE_MS, Link
from freshrank.sources.mapping import encode_message

MOST_UNSENT = 20_000  # the producer's own buffer has no bound

PRODUCER_DEFAULTS = {
    "acks": "all",
    "compression_type": "gzip",
    "linger_ms": 20,
    "batch_size": 2**17,
    "max_block_ms": BOOTSTRAP_MS,
}
# For a caller who waits: it hears of a failure in seconds, and kafka-python has given up by then too.
HASTY = {
    "linger_ms": 0,
    "bootstrap_timeout_ms": 3000,
    "max_block_ms": 3000,
    "request_timeout_ms": 3000,
    "delivery_timeout_ms": 5000,
}


class Producer:
    """Sends events to the first topic, keyed by user. Threads may share it."""

    def __init__(self, settings: Settings, hasty: bool = False) -> None:
        self._settings = settings
        options = PRODUCER_DEFAULTS | (HASTY if hasty else {}) | settings.kafka_options
        self._link = Link(settings)
        self._kafka = self._link.open(KafkaProducer, options)

    def send(self, events: Iterable[Event]) -> int:
        """Returns how many there were, once the broker has acknowledged them all."""
        topic, unacknowledged, sent = self._settings.kafka_topics[0], deque[Any](), 0
        patience = self._kafka.config["delivery_timeout_ms"] / 1000 + 1
        with self._link.reaching(f", or it has no topic {topic!r}"):
            for event in events:
                unacknowledged.append(self._kafka.send(topic, encode_message(event), event.user.encode()))
                sent += 1
                while unacknowledged and (len(unacknowledged) > MOST_UNSENT or unacknowledged[0].is_done):
                    unacknowledged.popleft().get(patience)
            for receipt in unacknowledged:
                receipt.get(patience)
        return sent

    def close(self) -> None:
        self._kafka.close(timeout=CLOSE_MS / 1000)


def produce(settings: Settings, events: Iterable[Event]) -> int:
    with closing(Producer(settings)) as producer:
        return producer.send(events)

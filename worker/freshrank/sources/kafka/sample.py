"""A look into topics that leaves no trace: no group is joined, and nothing is committed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from freshrank.errors import Unreachable
from freshrank.settings import Settings
from freshrank.sources.kafka.consumer import CONSUMER_DEFAULTS, CONSUMER_MUSTS, Message, partition_name
from freshrank.sources.kafka.link import BOOTSTRAP_MS, CLOSE_MS, Link

POLL_MS = 100
MOST_BYTES = 2**25  # of one end of one topic


@dataclass
class Sample:
    topic: str
    partitions: int = 0  # none if the topic does not exist, or may not be seen
    unread: int = 0  # messages that a worker has yet to read, by their offsets
    messages: list[Message] = field(default_factory=list)


def sample_topics(settings: Settings, offset_of: Callable[[str], int | None], size: int) -> Iterator[Sample]:
    """About `size` messages of each topic: half from where a worker would start, and half the newest."""
    with looking(settings) as (kafka, topics):
        for topic in settings.all_topics:
            yield _sample(kafka, topic, offset_of, size) if topic in topics else Sample(topic)


@contextmanager
def looking(settings: Settings) -> Iterator[tuple[Any, set[str]]]:
    """A consumer of no group, and the topics that it may see."""
    link = Link(settings)
    groupless = {"group_id": None, "group_instance_id": None, "fetch_min_bytes": 1, "fetch_max_wait_ms": 10}
    kafka, topics = link.open_consumer(
        CONSUMER_DEFAULTS | settings.kafka_options | CONSUMER_MUSTS | groupless
    )
    try:
        with link.reaching():
            try:
                yield kafka, topics
            except KafkaError as error:
                if error.retriable or isinstance(error, OffsetOutOfRangeError):  # it expired just now
                    raise Unreachable(f"Kafka at {link.address} is not ready: {error}") from None
                raise
    finally:
        kafka.close(timeout_ms=CLOSE_MS)


def bounds(kafka: Any, topic: str, only: set[str] | None = None) -> dict[TopicPartition, range]:
    """The offsets that these partitions have, or all."""
    partitions = [TopicPartition(topic, number) for number in sorted(kafka.partitions_for_topic(topic) or ())]
    partitions = [p for p in partitions if only is None or partition_name(p) in only]
    try:
        firsts = kafka.beginning_offsets(partitions, timeout_ms=BOOTSTRAP_MS)
        ends = kafka.end_offsets(partitions, timeout_ms=BOOTSTRAP_MS)
    except KeyError as left_out:
        raise Unreachable(f"Kafka has no leader for {partition_name(*left_out.args)}") from None
    return {partition: range(firsts[partition], ends[partition]) for partition in partitions}


def _sample(kafka: Any, topic: str, offset_of: Callable[[str], int | None], size: int) -> Sample:
    partitions = bounds(kafka, topic)
    sample = Sample(topic, len(partitions))
    share = size // (2 * max(1, sum(map(bool, partitions.values())))) or 1
    oldest, newest = {}, {}
    for partition, span in partitions.items():
        first, end, start = span.start, span.stop, offset_of(partition_name(partition))
        if start is None or not first <= start <= end:
            start = first
        sample.unread += end - start
        newest[partition] = range(max(first, end - share), end)
        oldest[partition] = range(start, min(start + share, newest[partition].start))
    for spans in newest, oldest:
        taken = 0
        for message in read_spans(kafka, {partition: span for partition, span in spans.items() if span}):
            sample.messages.append(message)
            if (taken := taken + len(message.value or b"")) > MOST_BYTES:
                break
    return sample


def read_spans(kafka: Any, spans: dict[TopicPartition, range]) -> Iterator[Message]:
    """Each span is struck off once it is read. Those that Kafka did not give in time are left."""
    if spans:
        kafka.assign(list(spans))
    for partition, span in spans.items():
        kafka.seek(partition, span.start)
        kafka.resume(partition)
    deadline = time.monotonic() + BOOTSTRAP_MS / 1000
    while spans and time.monotonic() < deadline:
        for partition, messages in kafka.poll(POLL_MS).items():
            yield from (message for message in messages if message.offset in spans.get(partition, ()))
        # By position, since compaction and transactions leave offsets that hold no message.
        for partition in [p for p, span in spans.items() if kafka.position(p) >= span.stop]:
            kafka.pause(partition)
            del spans[partition]

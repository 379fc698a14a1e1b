"""A look into topics that leaves no trace: no group is joined, and nothing is committed."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from kafka import TopicPartition

from freshrank.settings import Settings
from freshrank.sources.kafka import CONSUMER_DEFAULTS, CONSUMER_MUSTS, Message, partition_name
from freshrank.sources.kafka_link import BOOTSTRAP_MS, CLOSE_MS, Link

POLL_MS = 100
MOST_BYTES = 2**25  # of one end of one topic


@dataclass
class Sample:
    topic: str
    partitions: int = 0  # none if the topic does not exist, or may not be seen
    unread: int = 0  # messages that a worker has yet to read, by their offsets
    lost: list[str] = field(default_factory=list)  # partitions that no longer have the offset to resume at
    messages: list[Message] = field(default_factory=list)


def sample_topics(settings: Settings, offset_of: Callable[[str], int | None], size: int) -> Iterator[Sample]:
    """About `size` messages of each topic: half from where a worker would start, and half the newest."""
    link = Link(settings)
    groupless = {"group_id": None, "group_instance_id": None}
    kafka, topics = link.open_consumer(
        CONSUMER_DEFAULTS | settings.kafka_options | CONSUMER_MUSTS | groupless
    )
    try:
        for topic in settings.all_topics:
            with link.reaching():
                yield _sample(kafka, topic, offset_of, size) if topic in topics else Sample(topic)
    finally:
        kafka.close(timeout_ms=CLOSE_MS)


def _sample(kafka: Any, topic: str, offset_of: Callable[[str], int | None], size: int) -> Sample:
    partitions = [TopicPartition(topic, number) for number in sorted(kafka.partitions_for_topic(topic))]
    firsts = kafka.beginning_offsets(partitions, timeout_ms=BOOTSTRAP_MS)
    ends = kafka.end_offsets(partitions, timeout_ms=BOOTSTRAP_MS)
    sample = Sample(topic, len(partitions))
    share = size // (2 * max(1, sum(firsts[partition] < ends[partition] for partition in partitions))) or 1
    oldest, newest = {}, {}
    for partition in partitions:
        first, end, start = firsts[partition], ends[partition], offset_of(partition_name(partition))
        if start is not None and not first <= start <= end:
            sample.lost.append(partition_name(partition))
        if start is None or not first <= start <= end:
            start = first
        sample.unread += end - start
        newest[partition] = range(max(first, end - share), end)
        oldest[partition] = range(start, min(start + share, newest[partition].start))
    sample.messages = [*_read(kafka, newest), *_read(kafka, oldest)]
    return sample


def _read(kafka: Any, spans: dict[TopicPartition, range]) -> Iterator[Message]:
    spans = {partition: span for partition, span in spans.items() if span}
    if spans:
        kafka.assign(list(spans))
    for partition, span in spans.items():
        kafka.seek(partition, span.start)
        kafka.resume(partition)
    deadline, size = time.monotonic() + BOOTSTRAP_MS / 1000, 0
    while spans and time.monotonic() < deadline:
        for partition, messages in kafka.poll(POLL_MS).items():
            for message in messages:
                if message.offset in spans.get(partition, ()):
                    yield message
                    if (size := size + len(message.value or b"")) > MOST_BYTES:
                        return
        # By position, since compaction and transactions leave offsets that hold no message.
        for partition in [p for p, span in spans.items() if kafka.position(p) >= span.stop]:
            kafka.pause(partition)
            del spans[partition]

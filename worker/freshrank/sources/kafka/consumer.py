"""Poll: a group consumer whose offsets are kept elsewhere."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Protocol

from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.errors import InvalidRequestError, KafkaError, LogTruncationError, OffsetOutOfRangeError
from kafka.structs import MemberState

from freshrank.settings import Settings
from freshrank.sources.kafka.link import CLOSE_MS, Link

JOIN_POLL_MS = 450  # a join that ends between two polls is lost, and brokers end them on round times
FILLING_SECONDS = 0.2
NO_LEADER = -1

CONSUMER_DEFAULTS = {
    "allow_auto_create_topics": False,
    "fetch_max_wait_ms": 100,  # a fetch of idle partitions holds up the busy ones of that broker for so long
    "isolation_level": "read_committed",
    "metadata_max_age_ms": 10_000,  # how soon new topics and partitions are noticed
}
# Redis holds the offsets, and a jump over lost ones must never be silent.
CONSUMER_MUSTS = {"enable_auto_commit": False, "auto_offset_reset": "none"}

log = logging.getLogger(__name__)


class Message(Protocol):
    key: bytes | None
    value: bytes | None
    topic: str
    partition: int
    offset: int
    timestamp: int | None  # in milliseconds


class Consumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """A member of the namespace's group. A partition is named `topic:number`."""

    def __init__(self, settings: Settings) -> None:
        options = {
            "group_id": settings.namespace,
            **CONSUMER_DEFAULTS,
            **settings.kafka_options,
            **CONSUMER_MUSTS,
        }
        self._link = Link(settings)
        self._kafka, topics = self._link.open_consumer(options)
        self.needs_seek = True
        self._sought_logs = self._logs()
        for topic in set(settings.all_topics) - topics:
            log.warning("topic %r does not exist, or may not be read; waiting for it", topic)
        self._kafka.subscribe(settings.all_topics, listener=self)

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """Nothing to save: a batch in flight commits or is refused by Redis, whoever owns it by then."""
        self.needs_seek = True
        # Else kafka-python 3.0 stalls for good when a poll ends during a join that new partitions caused.
        self._kafka._coordinator.request_rejoin()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        # This runs on the I/O thread, which must not wait for Redis.
        self.needs_seek = True
        for partition in assigned:
            self._kafka.pause(partition)
            self._kafka.seek(partition, 0)  # even a paused partition must have a position

    @property
    def joined(self) -> bool:
        """Until this holds, poll again with no work in between, or kafka-python may drop the join."""
        return bool(self._kafka.group_metadata().state == MemberState.STABLE)

    @property
    def silent(self) -> bool:
        """Polls of an absent broker look like those of a quiet topic. Only heartbeats tell them apart."""
        return bool(self._kafka._coordinator.heartbeat.session_timeout_expired())

    def poll(self, seconds: float, most: int) -> dict[str, list[Message]]:
        """Messages by partition. If `needs_seek` holds afterwards, drop them and seek.

        A batch has a fixed cost, so one that a backlog can fill waits for more than one fetch.
        """
        polled, deadline = self._poll(seconds, most), time.monotonic() + FILLING_SECONDS
        while polled and (room := most - sum(map(len, polled.values()))) and time.monotonic() < deadline:
            if not self.joined or self.lag() < room:
                break
            for partition, messages in self._poll(FILLING_SECONDS, room).items():
                polled.setdefault(partition, []).extend(messages)
        return polled

    def _poll(self, seconds: float, most: int) -> dict[str, list[Message]]:
        try:
            polled = self._kafka.poll(seconds * 1000 if self.joined else JOIN_POLL_MS, most)
        except InvalidRequestError:  # a late SyncGroup; the next poll joins again
            return {}
        except (OffsetOutOfRangeError, LogTruncationError):  # the seek finds out what is lost
            self.needs_seek = True
            return {}
        except KafkaError as error:
            if not error.retriable:
                raise self._link.refusal(error) from None
            log.warning("Kafka: %s; trying again", error)
            self.needs_seek = True
            return {}
        if self._logs() - self._sought_logs:
            self.needs_seek = True
        return {partition_name(partition): messages for partition, messages in polled.items()}

    def assignment(self) -> set[str]:
        """The partitions to `seek`. A rebalance from now on sets `needs_seek` again."""
        self.needs_seek, self._sought_logs = False, self._logs()
        return set(map(partition_name, self._kafka.assignment()))

    def seek(self, offsets: Mapping[str, int]) -> None:
        try:
            for partition in self._kafka.assignment():
                self._kafka.seek(partition, offsets[partition_name(partition)])
                self._kafka.resume(partition)
        except (KafkaError, ValueError, KeyError):  # the assignment has changed
            self.needs_seek = True

    def rewind(self, polled: Iterable[list[Message]]) -> None:
        """Have these messages polled again."""
        try:
            for first, *_ in polled:
                self._kafka.seek(TopicPartition(first.topic, first.partition), first.offset)
        except (KafkaError, ValueError, KeyError):  # a partition is no longer ours
            self.needs_seek = True

    def progress(self) -> dict[str, tuple[int, int]]:
        """For each partition: the next offset to be polled, and how many messages lie beyond it."""
        progress = {}
        with suppress(KafkaError, KeyError):  # a rebalance has taken the partition
            for partition in self._kafka.assignment():
                position, end = (
                    self._kafka.position(partition, timeout_ms=0),
                    self._kafka.highwater(partition),
                )
                if position is not None:
                    progress[partition_name(partition)] = position, max(0, (end or 0) - position)
        return {} if self.needs_seek else progress

    def lag(self) -> int:
        return sum(lag for _, lag in self.progress().values())

    def announce(self) -> None:
        """Commit positions to Kafka, for lag tools only. Call when Redis has all that was polled."""
        if not self.needs_seek:
            self._kafka.commit_async()

    def close(self) -> None:
        self._kafka.close(timeout_ms=CLOSE_MS)

    def _logs(self) -> set[tuple[TopicPartition, str | None, int | None]]:
        """What the offsets refer to. A new topic of the same name, or a new leader, may have other messages.

        Kafka gives none of a new leader's messages to a client that does not know its epoch.
        """
        cluster = self._kafka._cluster
        return {
            (partition, topic_id(self._kafka, partition.topic), cluster.leader_epoch_for_partition(partition))
            for partition in self._kafka.assignment()
            if cluster.leader_for_partition(partition) != NO_LEADER
        }


def topic_id(consumer: Any, topic: str) -> str | None:
    id = consumer._cluster.topic_id(topic)
    return id.hex if id and id.int else None


def partition_name(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"

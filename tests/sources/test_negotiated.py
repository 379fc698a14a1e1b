"""What Apache Kafka does and the local broker does not, put into that broker's answers by a relay."""

import struct
import time
from uuid import uuid4

import pytest
from crc32c import crc32c
from kafka import TopicPartition
from kafka.protocol.consumer import FetchResponse
from kafka.protocol.metadata import MetadataResponse
from kafka.record.default_records import DefaultRecordBatchBuilder

from freshrank import Event, FreshrankError
from freshrank.errors import Unreachable
from freshrank.jobs.gaps import Standing
from freshrank.sources.kafka.producer import produce
from freshrank.sources.mapping import encode_message
from harness import caught_up, consume, stepped, stored_tally, tally, wait_until
from relay import relay

ABORT, COMMIT = b"\0\0\0\0", b"\0\0\0\1"  # the keys of transaction markers
CONTROL = 0x20


@pytest.fixture
def edits():
    return {}


@pytest.fixture
def relayed(stack, edits, pytestconfig):
    """Settings that name no `api_version`."""
    if pytestconfig.getoption("docker"):
        pytest.skip("the relay speaks only the local broker's versions of the protocol")
    options = stack.kafka_options | {"api_version": None, "metadata_max_age_ms": 200}
    with relay(stack.bootstrap_servers, edits) as address:
        yield lambda topic: stack.settings(topic, kafka_bootstrap_servers=address, kafka_options=options)


def events(name, count):
    return [Event(f"user-{n}", f"{name}-{n}", ts=n) for n in range(count)]


def answers_with_records(response):
    return [part for topic in response.responses for part in topic.partitions if part.records]


def transactional(offset, content):
    """A batch of one event or marker. None is a marker that compaction has emptied."""
    builder = DefaultRecordBatchBuilder(2, 0, True, 7, 0, 0, batch_size=2**10)
    if isinstance(content, Event):
        builder.append(0, 0, None, encode_message(content), [])
    elif content:
        builder.append(0, 0, content, bytes(6), [])
    batch = builder.build()
    if not isinstance(content, Event):
        batch[22] |= CONTROL
    struct.pack_into(">q", batch, 0, offset)
    struct.pack_into(">I", batch, 17, crc32c(batch[21:]))
    return bytes(batch)


def test_a_topics_id_tells_when_no_message_is_left(stack, store, send, relayed):
    topic, sent = stack.create_topic(1), events("old", 10)
    send(topic, sent)
    produce(relayed(topic), sent[:1])
    consume(relayed(topic), store, 11)
    assert stored_tally(store) == tally(sent + sent[:1])
    stack.broker.expire(topic, 0, before=11)
    assert not Standing(store, relayed(topic)).gaps

    stack.broker.delete_topic(topic)
    stack.broker.create_topic(topic, 1)
    send(topic, events("new", 11))
    stack.broker.expire(topic, 0, before=11)
    assert not Standing(store, stack.settings(topic)).gaps
    assert [gap.cause for gap in Standing(store, relayed(topic)).gaps] == ["recreated"]


def test_only_committed_transactions_are_read_and_markers_are_passed(stack, store, send, relayed, edits):
    topic, (first, aborted, last) = stack.create_topic(1), events("item", 3)
    log = [first, COMMIT, aborted, ABORT, None, last, COMMIT]

    def with_transactions(response):
        for part in answers_with_records(response):
            part.records = b"".join(transactional(*entry) for entry in enumerate(log))
            part.aborted_transactions = [type(part).AbortedTransaction(producer_id=7, first_offset=2)]

    edits[FetchResponse] = with_transactions
    send(topic, [b"in place of a batch"] * len(log))
    consume(relayed(topic), store, len(log))
    assert stored_tally(store) == tally([first, last])
    assert not Standing(store, relayed(topic)).gaps


def test_a_new_leader_with_another_log_stops_the_worker(stack, store, send, relayed, edits):
    """An unclean election: the topic keeps its id, and the log has grown past the worker's place again."""
    topic, id, epoch = stack.create_topic(1), uuid4(), -1
    partition = TopicPartition(topic, 0)

    def as_one_topic(response):
        for found in response.topics:
            found.topic_id = id if found.name == topic else found.topic_id
            for part in found.partitions:
                part.leader_epoch = min(part.leader_epoch, epoch)

    edits[MetadataResponse] = as_one_topic
    send(topic, events("old", 10))
    with stepped(relayed(topic)) as worker:
        wait_until(lambda: caught_up(store, 10), worker.turn)
        kafka = worker.consumer._kafka
        kafka.pause(partition)
        wait_until(lambda: not kafka._fetcher.in_flight_fetches())
        stack.broker.delete_topic(topic)
        stack.broker.create_topic(topic, 1)
        send(topic, events("new", 25))
        epoch = 0
        wait_until(lambda: kafka._cluster.leader_epoch_for_partition(partition) == 0)
        kafka.resume(partition)
        with pytest.raises(FreshrankError, match="cut back"):
            wait_until(lambda: caught_up(store, 25), worker.turn)


def test_a_partition_with_no_leader_holds_up_only_those_who_need_it(stack, store, relayed, edits):
    topic = stack.create_topic(2)

    def offline(response):
        for found in response.topics:
            for part in found.partitions[1:]:
                part.leader_id = -1

    edits[MetadataResponse] = offline
    assert Standing(store, relayed(topic), {f"{topic}:0"}).starts() == {f"{topic}:0": 0}
    with pytest.raises(Unreachable, match=f"no leader for {topic}:1"):
        Standing(store, relayed(topic))


def test_a_log_whose_end_was_compacted_away_has_no_gap(stack, store, send, relayed, edits):
    """Before 4.0, Kafka then has no batch to give for offsets that are still below the partition's end."""
    topic = stack.create_topic(1)
    send(topic, events("old", 3))
    consume(relayed(topic), store, 3)

    def emptied(response):
        time.sleep(0.1)
        for part in answers_with_records(response):
            part.records = b""

    edits[FetchResponse] = emptied
    assert not Standing(store, relayed(topic)).gaps

import json
from contextlib import closing
from uuid import uuid4

import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.cluster import ClusterMetadata

from freshrank import Event, FreshrankError
from freshrank.jobs.gaps import Gap, Standing, resume
from freshrank.sources.kafka.producer import produce
from freshrank.store import shards
from freshrank.store.status import read_status
from harness import caught_up, consume, running, started, stepped, stored_tally, tally, wait_until


@pytest.fixture
def broker(broker, pytestconfig):
    if pytestconfig.getoption("docker"):
        pytest.skip("it takes the local broker's controls")
    return broker


def events(name, count):
    return [Event(f"user-{n}", f"{name}-{n}", ts=n) for n in range(count)]


def stops(settings, message):
    with stepped(settings) as worker, pytest.raises(FreshrankError, match=message):
        wait_until(lambda: False, worker.turn)


def recreate(stack, topic, partitions):
    stack.broker.delete_topic(topic)
    stack.broker.create_topic(topic, partitions)


def test_expired_messages_stop_the_worker_until_they_are_given_up(stack, store, send):
    topic, old, lost, new = stack.create_topic(2), events("old", 20), events("lost", 7), events("new", 4)
    settings = stack.settings(topic)
    send(topic, old)
    consume(settings, store, 20)
    send(topic, lost, partition=1)
    send(topic, new)
    stack.broker.expire(topic, 0, before=10)  # only what has been read
    stack.broker.expire(topic, 1, before=17)

    stops(settings, rf"has {topic}:1 at offset 10 \(7 unread messages have expired\)\. .*`freshrank resume`")
    with started(stack.env(topic), "resume", "--json") as command:
        answer = json.loads(command.communicate()[0])
    assert answer["given_up"] == 7 and [gap["partition"] for gap in answer["partitions"]] == [f"{topic}:1"]
    assert shards.offsets(store) == [{f"{topic}:0": 10, f"{topic}:1": 17}] * 64
    assert resume(store, settings) == []
    consume(settings, store, 31)
    assert stored_tally(store) == tally(old + new)


@pytest.mark.parametrize("count", [3, 10, 25])
def test_a_recreated_topic_is_noticed_however_far_it_has_grown(stack, store, send, count):
    topic, old, new = stack.create_topic(1), events("old", 10), events("new", count)
    settings = stack.settings(topic)
    send(topic, old)
    consume(settings, store, 10)
    recreate(stack, topic, 1)
    send(topic, new)
    store.client.hdel(
        store.keys.shards[5].state, f"offset:{topic}:0"
    )  # so the start would be read, and skipped

    stops(settings, rf"{topic}:0 at offset 10 \(the topic was recreated")
    assert resume(store, settings) == [Gap(f"{topic}:0", "recreated", 10, 0, 0)]
    consume(settings, store, count)
    assert stored_tally(store) == tally(old + new)


def test_a_topic_that_is_recreated_under_a_running_worker_stops_it(stack, store, send):
    topic = stack.create_topic(1)
    send(topic, events("old", 10))
    with pytest.raises(FreshrankError, match="recreated"), running(stack.settings(topic)) as until:
        until(lambda: caught_up(store, 10))
        recreate(stack, topic, 1)
        until(lambda: False)


def test_a_topic_that_is_refilled_between_two_fetches_cannot_cover_its_tracks(stack, store, send):
    topic, old, new = stack.create_topic(1), events("old", 10), events("new", 25)
    settings = stack.settings(topic)
    send(topic, old)
    with stepped(settings) as worker:
        wait_until(lambda: caught_up(store, 10), worker.turn)
        fetcher, partition = worker.consumer._kafka, TopicPartition(topic, 0)
        fetcher.pause(partition)
        recreate(stack, topic, 1)
        send(topic, new)
        fetcher.resume(partition)
        with pytest.raises(FreshrankError, match="recreated"):
            wait_until(worker.confirm_landmarks, worker.turn)
    resume(store, settings)
    consume(settings, store, 25)
    assert stored_tally(store) == tally(old + new)


def test_landmarks_move_on_with_the_worker(stack, store, send, monkeypatch):
    monkeypatch.setattr("freshrank.jobs.worker.CONFIRMING_SECONDS", 0)
    topic = stack.create_topic(1)
    with running(stack.settings(topic)) as until:
        for count in 5, 10:
            send(topic, events(count, 5))
            until(lambda count=count: caught_up(store, count))
        until(lambda: Standing(store, stack.settings(topic)).landmarks[f"{topic}:0"].offset == 9)


def test_a_partition_that_nothing_was_read_from_is_guarded_too(stack, store, send):
    topic = stack.create_topic(1)
    settings = stack.settings(topic)
    send(topic, events("before our time", 5))
    stack.broker.expire(topic, 0, before=5)
    consume(settings, store, 5)
    assert not Standing(store, settings).gaps
    recreate(stack, topic, 1)
    send(topic, events("new", 8))
    assert [gap.cause for gap in Standing(store, settings).gaps] == ["recreated"]


def test_a_shard_that_has_lost_its_offset_needs_the_whole_partition(stack, store, send):
    topic = stack.create_topic(1)
    send(topic, events("old", 10))
    consume(stack.settings(topic), store, 10)
    stack.broker.expire(topic, 0, before=4)
    store.client.hdel(store.keys.shards[5].state, f"offset:{topic}:0")
    assert resume(store, stack.settings(topic)) == [Gap(f"{topic}:0", "expired", 0, 4, 4)]
    assert [shard[f"{topic}:0"] for shard in shards.offsets(store)] == [10] * 5 + [4] + [10] * 58


def test_a_topics_id_tells_where_no_message_can(stack, store, send, monkeypatch):
    """The local broker gives kafka-python no ids, so these are made up."""
    topic, ids = stack.create_topic(1), [uuid4()]
    monkeypatch.setattr(ClusterMetadata, "topic_id", lambda *_: ids[-1])
    send(topic, events("old", 10))
    with pytest.raises(FreshrankError, match="recreated"), running(stack.settings(topic)) as until:
        until(lambda: caught_up(store, 10))
        stack.broker.expire(topic, 0, before=10)
        assert not Standing(store, stack.settings(topic)).gaps
        ids.append(uuid4())
        until(lambda: False)


def test_new_partitions_are_read_from_their_start_and_kafka_is_told_the_offsets(stack, store, send):
    """The local broker cannot add partitions, but a topic with the same messages and more is as good."""
    topic, old, new = stack.create_topic(1), events("old", 10), events("new", 20)
    send(topic, old, timestamp_ms=1000)
    consume(stack.settings(topic), store, 10)
    recreate(stack, topic, 3)
    send(topic, old, timestamp_ms=1000, partition=0)
    produce(stack.settings(topic), new)  # `send` would not know of the new partitions
    options = {
        "bootstrap_servers": stack.bootstrap_servers,
        "api_version": (2, 2),
        "enable_auto_commit": False,
    }
    with (
        running(stack.settings(topic)) as until,
        closing(KafkaConsumer(group_id=stack.namespace, **options)) as lag_tool,
    ):
        ends = lag_tool.end_offsets([TopicPartition(topic, n) for n in range(3)])
        until(lambda: {partition: lag_tool.committed(partition) for partition in ends} == ends)
    assert all(ends.values())
    assert stored_tally(store) == tally(old + new) and read_status(store).events == 30

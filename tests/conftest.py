"""Real servers for the tests: private local ones, or with --docker the images of docker-compose.yml."""

import json
import os
import re
import subprocess
import sys
import uuid
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import msgspec
import pytest
import redis
from hypothesis import HealthCheck, settings
from kafka import KafkaAdminClient, KafkaProducer

ROOT = Path(__file__).parent.parent


def pytest_addoption(parser):
    parser.addoption("--docker", action="store_true", help="test on Apache Kafka and Redis in containers")


def pytest_sessionstart(session):
    """Compile the kernels before xdist starts its workers, or each of them would."""
    if session.config.pluginmanager.has_plugin("dsession"):
        subprocess.run([sys.executable, "-m", "freshrank.model.warmup"], check=True)


# The developer's own settings must not reach the tests.
for name in [name for name in os.environ if name.upper().startswith("FRESHRANK_")]:
    del os.environ[name]

# No deadline: a first example may have to compile a kernel.
settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")


@dataclass
class Stack:
    """One test's share of the servers."""

    redis_url: str
    namespace: str
    bootstrap_servers: str
    kafka_options: dict
    broker: object

    def create_topic(self, partitions=4):
        name = unique_name("events")
        self.broker.create_topic(name, partitions)
        return name

    def settings(self, *topics, **others):
        """For a worker in this process. It rebuilds only where a test asks for that."""
        from freshrank.settings import Settings

        ours = {
            "redis_url": self.redis_url,
            "namespace": self.namespace,
            "kafka_bootstrap_servers": self.bootstrap_servers,
            "kafka_topics": list(topics or ["events"]),
            "kafka_options": self.kafka_options,
            "rebuild_interval": 0,
            "threads": 1,
        }
        return Settings.of(**ours | others)

    def env(self, *topics):
        """The environment for a `freshrank` process."""
        return {
            **os.environ,
            "FRESHRANK_REDIS_URL": self.redis_url,
            "FRESHRANK_NAMESPACE": self.namespace,
            "FRESHRANK_KAFKA_BOOTSTRAP_SERVERS": self.bootstrap_servers,
            "FRESHRANK_KAFKA_TOPICS": ",".join(topics) or "events",
            "FRESHRANK_KAFKA_OPTIONS": json.dumps(self.kafka_options),
        }


@pytest.fixture
def stack(redis_url, broker):
    from freshrank.local.broker import KAFKA_OPTIONS

    options = ApacheKafka.OPTIONS if isinstance(broker, ApacheKafka) else KAFKA_OPTIONS
    return Stack(redis_url, unique_name("test"), broker.bootstrap_servers, dict(options), broker)


@pytest.fixture
def store(stack, tmp_path, monkeypatch):
    """The test's namespace. It runs in an empty folder, away from any freshrank.toml."""
    from freshrank.store.store import Store

    monkeypatch.chdir(tmp_path)
    store = Store(stack.redis_url, stack.namespace)
    with store.client:
        yield store


@pytest.fixture
def recommender(stack, store):
    from freshrank import Recommender

    with closing(Recommender(stack.redis_url, stack.namespace)) as recommender:
        yield recommender


@pytest.fixture
def topic(stack):
    return stack.create_topic()


@pytest.fixture
def send(stack):
    """Send events, or any bytes, to a topic: to each partition in turn, unless told which."""
    producer = KafkaProducer(
        bootstrap_servers=stack.bootstrap_servers,
        api_version=(2, 2),
        enable_idempotence=False,
        linger_ms=5000,  # until the flush, so that batches are the same in every run
    )

    def send(topic, values, **options):
        sent = []
        for value, partition in zip(values, cycle(sorted(producer.partitions_for(topic)))):
            encoded = value if isinstance(value, bytes | None) else msgspec.json.encode(value)
            sent.append(producer.send(topic, encoded, b"key", **{"partition": partition} | options))
        producer.flush()
        assert all(future.succeeded() for future in sent)

    with closing(producer):
        yield send


@pytest.fixture(scope="session")
def give_up():
    """For a test whose tool is missing: a skip on a developer's machine, and a failure in CI."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    from gateway import make_certificates

    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def redis_url(redis_server):
    """The address of an empty Redis."""
    with redis.Redis.from_url(redis_server) as client:
        client.flushall()
    return redis_server


@pytest.fixture(scope="session")
def redis_server(pytestconfig):
    from freshrank.local.redis import free_port, local_redis

    if pytestconfig.getoption("docker"):
        port = free_port()
        with container("redis", 6379, port, ready="Ready to accept connections"):
            yield f"redis://127.0.0.1:{port}"
    else:
        with local_redis() as server:
            yield server.url


@pytest.fixture(scope="session")
def broker(pytestconfig):
    from freshrank.local.broker import local_broker
    from freshrank.local.redis import free_port

    if pytestconfig.getoption("docker"):
        port = free_port()  # chosen first, because the broker must advertise it
        kafka = ApacheKafka(f"127.0.0.1:{port}")
        with container("apache/kafka", 9092, port, ready="Kafka Server started", env=kafka.environment()):
            yield kafka
    else:
        with local_broker() as local:
            yield local


@dataclass
class ApacheKafka:
    """One KRaft node. testcontainers' KafkaContainer runs scripts that only Confluent's images have."""

    bootstrap_servers: str

    # A killed worker holds its partitions for a session timeout, 45 s by default.
    OPTIONS = {"session_timeout_ms": 6000, "heartbeat_interval_ms": 1000}  # noqa: RUF012

    def environment(self):
        return {
            "KAFKA_NODE_ID": "1",
            "KAFKA_PROCESS_ROLES": "broker,controller",
            "KAFKA_LISTENERS": "HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093",
            "KAFKA_ADVERTISED_LISTENERS": f"HOST://{self.bootstrap_servers},INTERNAL://localhost:19092",
            "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "KAFKA_INTER_BROKER_LISTENER_NAME": "INTERNAL",
            "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
            "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@localhost:9093",
            "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
            "KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
            "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": "1",
            "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
            "KAFKA_LOG_DIRS": "/var/lib/kafka/data",
            # Tests send records of any time: Kafka would delete old ones, and refuse future ones.
            "KAFKA_LOG_RETENTION_MS": "-1",
            "KAFKA_LOG_MESSAGE_TIMESTAMP_AFTER_MAX_MS": str(2**63 - 1),
        }

    def create_topic(self, name, partitions):
        with closing(KafkaAdminClient(bootstrap_servers=self.bootstrap_servers)) as admin:
            topic = {"num_partitions": partitions, "replication_factor": 1}
            admin.create_topics({name: topic}, wait_for_metadata=True)


def container(repository, port, host_port, ready, env=None):
    """The version of an image that docker-compose.yml pins, started once its log says `ready`."""
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    image = re.search(rf"image: .*?({repository}:\S+)", (ROOT / "docker-compose.yml").read_text())[1]
    server = DockerContainer(image, env=env).waiting_for(LogMessageWaitStrategy(ready))
    server.ports[f"{port}/tcp"] = ("127.0.0.1", host_port)  # with_bind_ports would open it to the network
    return server


def unique_name(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"

"""Setting up a kafka-python client, and saying in one line why it cannot get through."""

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.consumer.fetcher import Fetcher
from kafka.errors import (
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    SaslAuthenticationFailedError,
    UnsupportedSaslMechanismError,
)
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from freshrank.errors import FreshrankError, Unreachable
from freshrank.settings import Settings
from freshrank.sources.kafka.tls import tls_context

BOOTSTRAP_MS = 10_000
CLOSE_MS = 3_000

DEFAULTS = {"client_id": "freshrank", "bootstrap_timeout_ms": BOOTSTRAP_MS, "metrics_enabled": False}
PROTOCOLS = "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"
PASSWORD_MECHANISMS = "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"

log = logging.getLogger(__name__)

# At DEBUG these print every request, and so the password.
for _name in "kafka.net.connection", "kafka.protocol.parser":
    logging.getLogger(_name).addFilter(lambda record: record.levelno > logging.DEBUG)


def _is_abort_marker(_: object, batch: Any) -> bool:
    """Compaction can empty a transaction's marker, and kafka-python 3.0 fails at one for good."""
    return bool(batch.is_control_batch and any(record.abort for record in batch))


Fetcher.PartitionRecords._contains_abort_marker = _is_abort_marker


class Link:
    """One client's way to the brokers."""

    def __init__(self, settings: Settings) -> None:
        self._servers = settings.kafka_bootstrap_servers
        self.address = ",".join(server.rpartition("@")[2] for server in self._servers)
        self.fault: str | None = None  # why the last connection failed
        self.unattended = False  # nobody waits for an answer, so faults go to the log

    def open(self, kind: Any, options: Mapping[str, Any]) -> Any:
        known = KafkaConsumer.DEFAULT_CONFIG.keys() | KafkaProducer.DEFAULT_CONFIG.keys()
        if unknown := options.keys() - known:
            raise _bad_option(f"kafka-python has no {', '.join(sorted(unknown))}")
        config = {"bootstrap_servers": self._servers, "kafka_client": self._bootstrap, **DEFAULTS, **options}
        _check_security(config)
        if config.get("security_protocol", "").endswith("SSL") and not config.get("ssl_context"):
            config["ssl_context"] = tls_context(config, "kafka_options")
        if isinstance(version := config.get("api_version"), list):
            config["api_version"] = tuple(version)
        with self.reaching():
            try:
                # One set of options serves both clients, and each refuses the other's.
                return kind(**{name: value for name, value in config.items() if name in kind.DEFAULT_CONFIG})
            except (ValueError, TypeError, OSError) as error:
                raise FreshrankError(f"cannot set up a client for Kafka at {self.address}: {error}") from None

    def open_consumer(self, options: Mapping[str, Any]) -> tuple[Any, set[str]]:
        """A consumer that has reached the brokers, and the topics that it may see."""
        consumer = self.open(KafkaConsumer, options)
        # kafka-python 3.0 does not pass this option on, and would create a misspelt topic.
        consumer._cluster.config["allow_auto_create_topics"] = consumer.config["allow_auto_create_topics"]
        with self.reaching(" by its advertised listeners"):
            try:
                topics = _topics(consumer)
            except (KafkaError, TimeoutError):
                consumer.close(timeout_ms=CLOSE_MS)
                raise
        self.unattended = True
        return consumer, topics

    @contextmanager
    def reaching(self, or_else: str = "") -> Iterator[None]:
        try:
            yield
        except (KafkaTimeoutError, KafkaConnectionError, TimeoutError):
            cause = f": {self.fault}" if self.fault else ""
            raise Unreachable(f"cannot reach Kafka at {self.address}{or_else}{cause}") from None
        except KafkaError as error:
            raise self.refusal(error) from None

    def refusal(self, error: Exception) -> FreshrankError:
        cause = _explain(error) if _is_final(error) else error
        return FreshrankError(f"Kafka at {self.address} refused: {cause}")

    def _bootstrap(self, **config: Any) -> Any:
        """Before any I/O thread runs: one that gets there first would keep trying for ever."""
        selector = NetworkSelector(**config)
        connections = _Connections(self, selector, **config)
        client = KafkaNetClient(selector, connections)
        try:
            connections.bootstrap(config["bootstrap_timeout_ms"])
        except KafkaError:
            client.close()
            raise
        return client


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """kafka-python only logs why a connection failed, and takes a wrong password for a timeout."""

    def __init__(self, link: Link, selector: Any, /, **config: Any) -> None:
        super().__init__(selector, **config)
        self._link = link
        self._logged: set[str] = set()
        self._refusal: Exception | None = None

    def maybe_raise_auth_failure(self, node_id: object) -> None:
        if self._refusal and not self.bootstrapped:
            raise self._refusal
        super().maybe_raise_auth_failure(node_id)

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        def failed(error: Exception) -> None:
            # The try that the deadline cuts short says less than those before it.
            if self.closed or (self._link.fault and isinstance(error, KafkaTimeoutError)):
                return
            self._link.fault = fault = f"{_explain(error)} ({node.host}:{node.port})"
            if self._link.unattended and fault not in self._logged:
                self._logged.add(fault)
                log.warning("Kafka: %s; trying again", fault)
            if _is_final(error):
                self._refusal = error

        def connected(_: object) -> None:
            self._link.fault = None
            self._logged.clear()

        conn.init_future.add_callback(connected).add_errback(failed)
        await super()._connect(node, conn, **options)


def _is_final(error: Exception) -> bool:
    refused = isinstance(error, SaslAuthenticationFailedError | UnsupportedSaslMechanismError)
    return refused or "CERTIFICATE" in str(error)


def _explain(error: Exception) -> str:
    if isinstance(error, SaslAuthenticationFailedError):
        return "the login was refused: check sasl_plain_username and sasl_plain_password"
    if isinstance(error, UnsupportedSaslMechanismError):
        return "the broker does not offer this sasl_mechanism"
    text = str(error).removeprefix(f"{type(error).__name__}: ")
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return f"its certificate is not trusted: check ssl_cafile and the host name: {text}"
    if isinstance(error, KafkaTimeoutError) or any(word in text for word in ("refused", "REFUSED", "DNS")):
        return text
    return f"{text}: check security_protocol, and the login or ssl_certfile if one is needed"


def _check_security(config: Mapping[str, Any]) -> None:
    """kafka-python would pass over each of these slips, and some would leave the traffic unencrypted."""
    protocol = config.get("security_protocol", "PLAINTEXT")
    if protocol not in PROTOCOLS:
        raise _bad_option(f"security_protocol must be one of {', '.join(PROTOCOLS)}")
    for name, value in config.items():
        layer = name.partition("_")[0].upper()
        if layer in ("SSL", "SASL") and value and layer not in protocol:
            raise _bad_option(f"{name} has no effect unless security_protocol has {layer} in it")
    if "SASL" not in protocol:
        return
    if config.get("sasl_mechanism") not in (*PASSWORD_MECHANISMS, "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM"):
        raise _bad_option(f"set sasl_mechanism, such as to one of {', '.join(PASSWORD_MECHANISMS)}")
    if config["sasl_mechanism"] in PASSWORD_MECHANISMS:
        for name in "sasl_plain_username", "sasl_plain_password":
            if not isinstance(config.get(name), str):
                raise _bad_option(f"{config['sasl_mechanism']} needs {name}, as text")


def _bad_option(fault: str) -> FreshrankError:
    return FreshrankError(f"bad setting kafka_options: {fault}")


def _topics(consumer: Any) -> set[str]:
    """kafka-python's `topics` waits for ever if only the bootstrap address answers."""
    answer: Future[set[str]] = Future()

    def ask() -> None:
        try:
            answer.set_result(consumer.topics())
        except KafkaError as error:
            answer.set_exception(error)

    Thread(target=ask, daemon=True).start()
    return answer.result(consumer.config["bootstrap_timeout_ms"] / 1000)

from contextlib import closing, suppress

import confluent_kafka
import pytest
from kafka.record.default_records import DefaultRecordBatch

from freshrank import Event, FreshrankError
from freshrank.sources.kafka.consumer import Consumer
from freshrank.sources.kafka.producer import produce
from gateway import MECHANISMS, PASSWORD, USER, gateway, server_tls
from harness import clicks, consume, shop, stored_tally, tally, wait_until

LOGIN = {"sasl_mechanism": "PLAIN", "sasl_plain_username": USER, "sasl_plain_password": PASSWORD}


def test_all_four_codecs_are_read_and_written(stack, store, topic, monkeypatch):
    codecs_read, decompress = set(), DefaultRecordBatch._maybe_uncompress
    monkeypatch.setattr(
        DefaultRecordBatch,
        "_maybe_uncompress",
        lambda batch: codecs_read.add((batch.compression_type, batch.producer_id >= 0)) or decompress(batch),
    )
    events = shop(200)
    for codec in "gzip", "snappy", "lz4", "zstd":
        # Both framings of snappy: kafka-python writes Java's, and librdkafka the plain one.
        options = {"compression_type": codec, "enable_idempotence": True, "linger_ms": 100}
        produce(stack.settings(topic, kafka_options=stack.kafka_options | options), events)
        other = confluent_kafka.Producer(
            {"bootstrap.servers": stack.bootstrap_servers, "compression.type": codec}
        )
        other.produce(topic, b'{"user": "ann", "item": "tent", "ts": 1}' + b" " * 1000)
        assert other.flush(30) == 0
    consume(stack.settings(topic), store, 804)
    assert stored_tally(store) == tally([*events, Event("ann", "tent", ts=1)] * 4)
    assert codecs_read >= {(codec, ours) for codec in (1, 2, 3, 4) for ours in (True, False)}


@pytest.fixture
def behind(stack, topic, pytestconfig):
    """Settings for Kafka behind a gateway."""
    if pytestconfig.getoption("docker"):
        pytest.skip("the gateway speaks only the local broker's versions of the protocol")
    return lambda address, **options: stack.settings(
        topic, kafka_bootstrap_servers=address, kafka_options=stack.kafka_options | options
    )


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", None),
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
    ],
)
def test_events_travel_by_tls_and_sasl(stack, store, certificates, behind, protocol, mechanism, caplog):
    caplog.set_level("DEBUG")
    options, tls = {"security_protocol": protocol}, None
    if "SSL" in protocol:
        options |= {"ssl_cafile": certificates.ca, "ssl_certfile": certificates.client}
        tls = server_tls(certificates, mutual=True)
    if mechanism:
        options |= LOGIN | {"sasl_mechanism": mechanism}
    with gateway(stack.bootstrap_servers, tls, [mechanism.encode()] if mechanism else []) as address:
        settings = behind(address, **options)
        produce(settings, clicks("ann", "tent", "lamp"))
        consume(settings, store, 2)
    assert stored_tally(store).total() == 2
    assert stack.bootstrap_servers not in caplog.text, "it went round the gateway"
    assert PASSWORD not in caplog.text + repr(settings)


@pytest.mark.parametrize("client", [Consumer, lambda settings: produce(settings, clicks("ann", "tent"))])
@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        ({"sasl_plain_password": PASSWORD * 2}, "login was refused"),
        ({"sasl_mechanism": "SCRAM-SHA-256", "sasl_plain_password": PASSWORD * 2}, "login was refused"),
        ({"sasl_mechanism": "SCRAM-SHA-512"}, "does not offer this sasl_mechanism"),
        ({"ssl_cafile": None}, "certificate is not trusted"),
    ],
)
def test_a_refused_connection_is_one_line(stack, certificates, behind, client, slip, cause):
    options = LOGIN | {"security_protocol": "SASL_SSL", "ssl_cafile": certificates.ca}
    with (
        gateway(stack.bootstrap_servers, server_tls(certificates), MECHANISMS[:2]) as address,
        pytest.raises(FreshrankError, match=rf"^.*{address}.*{cause}.*\Z") as caught,
    ):
        client(behind(address, **options | slip))
    assert PASSWORD not in str(caught.value)


def test_a_certificate_for_another_host_is_refused(stack, certificates, behind):
    with (
        gateway(stack.bootstrap_servers, server_tls(certificates, identity=certificates.client)) as address,
        pytest.raises(FreshrankError, match="IP address mismatch"),
    ):
        Consumer(behind(address, security_protocol="SSL", ssl_cafile=certificates.ca))


def test_a_broker_that_expects_tls_is_told_from_one_that_is_down(stack, certificates, behind):
    with (
        gateway(stack.bootstrap_servers, server_tls(certificates)) as address,
        pytest.raises(FreshrankError, match="check security_protocol"),
    ):
        Consumer(behind(address, bootstrap_timeout_ms=1000))


def test_a_login_that_stops_working_is_logged(stack, behind, caplog, monkeypatch):
    with (
        gateway(stack.bootstrap_servers, mechanisms=MECHANISMS) as address,
        closing(Consumer(behind(address, security_protocol="SASL_PLAINTEXT", **LOGIN))) as consumer,
    ):
        monkeypatch.setattr("gateway.PASSWORD", "changed")
        with suppress(FreshrankError):  # raised if the poll itself is the next to ask for that broker
            wait_until(lambda: "login" in caplog.text, lambda: consumer.poll(0.1, 1))
    assert "Kafka: the login was refused" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"security_protocol": "sasl_ssl"}, "must be one of"),
        (LOGIN, "sasl_mechanism has no effect"),
        ({"ssl_cafile": "ca.pem"}, "ssl_cafile has no effect"),
        ({"security_protocol": "SASL_SSL"}, "set sasl_mechanism"),
        (LOGIN | {"security_protocol": "SASL_SSL", "sasl_plain_password": 7}, "needs sasl_plain_password"),
        ({"security_protocol": "SSL", "ssl_cafile": "absent.pem"}, "ssl_cafile: .*No such file"),
        ({"security_protocol": "SSL", "ssl_certfile": __file__, "ssl_password": PASSWORD}, "ssl_certfile"),
    ],
)
def test_security_options_that_cannot_work_are_refused_before_connecting(stack, options, cause):
    with pytest.raises(FreshrankError, match=f"^bad setting kafka_options: .*{cause}") as caught:
        Consumer(stack.settings(kafka_options=options))
    assert PASSWORD not in str(caught.value)

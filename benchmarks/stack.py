"""The local servers, with the environment set so that every `freshrank` process finds them."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from freshrank.local.broker import KAFKA_OPTIONS, local_broker
from freshrank.local.redis import local_redis
from freshrank.model.warmup import warm_up
from freshrank.store.store import Store

FRESHRANK = [sys.executable, "-m", "freshrank"]


@contextmanager
def local_stack(partitions):
    warm_up()
    with local_redis() as redis, local_broker() as broker:
        broker.create_topic("events", partitions)
        os.environ.update(
            FRESHRANK_REDIS_URL=redis.url,
            FRESHRANK_KAFKA_BOOTSTRAP_SERVERS=broker.bootstrap_servers,
            FRESHRANK_KAFKA_OPTIONS=json.dumps(KAFKA_OPTIONS),
        )
        yield Store(redis.url, "freshrank")


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([*FRESHRANK, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.terminate()

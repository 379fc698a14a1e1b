"""One `freshrank serve` process under load, and how soon a click shows while events stream in.

    python benchmarks/serving.py FILE

All but the file's last minute of events (at 1,000 a second) is imported, and the rest is the stream.
Load, server, worker, Redis and broker share this machine.
"""

import asyncio
import json
import multiprocessing
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np
import uvloop
from stack import FRESHRANK, local_stack, started

from freshrank import Event, Recommender
from freshrank.settings import Settings
from freshrank.sources.files import EventFile
from freshrank.sources.kafka import produce
from freshrank.store.status import read_status

RATE = 1000  # requests, or events, a second
SECONDS = 15
CONNECTIONS = 16
STREAMED = 60 * RATE
CLICKS = 400


def main(path):
    events = [event for _, event in EventFile(path)]
    past, stream = events[:-STREAMED], events[-STREAMED:]
    users = [event.user for event in random.Random(0).choices(past, k=100_000)]  # as often as they come
    with local_stack(partitions=4) as store, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "past.jsonl")
        file.write_bytes(msgspec.json.Encoder().encode_lines(past))
        subprocess.run([*FRESHRANK, "import", file], check=True)
        del events, past

        with started("serve", "--port", "0", stdout=subprocess.PIPE, text=True) as server:
            port = int(re.search(r":(\d+)/", server.stdout.readline())[1])
            print(f"flat out: {len(uvloop.run(load(port, users))) / SECONDS:,.0f} requests/s")
            report(f"at {RATE:,} requests/s", uvloop.run(load(port, users, RATE)))

        with started("run", "--set", "rebuild_interval=0"):
            while not read_status(store).workers:
                time.sleep(0.1)
            feeder = multiprocessing.Process(target=feed, args=[stream])
            feeder.start()
            time.sleep(3)
            recommender = Recommender()
            clicks = [time_a_click(recommender, user) for user in list(dict.fromkeys(users))[: 1 + CLICKS]]
            stored, live = np.transpose(clicks[1:])  # the first also connects and loads
            assert feeder.is_alive(), "the stream ended before the clicks did"
            feeder.terminate()
            recommender.close()
        report(f"at {RATE:,} events/s, click to stored list", stored)
        report(f"at {RATE:,} events/s, click to live lookup", live)


async def load(port, users, rate=None):
    """Each request's seconds. With a rate they count from when it was due, so a stall hides nothing."""
    connections, seconds = asyncio.Queue(), []
    for _ in range(CONNECTIONS):
        connections.put_nowait(await asyncio.open_connection("127.0.0.1", port))

    async def ask(connection, user, due):
        reader, writer = connection
        writer.write(
            f"GET /v1/recommendations?user={quote(user)} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 200") and b'"degraded":false' in body
        seconds.append(time.perf_counter() - due)
        connections.put_nowait(connection)

    start, number = time.perf_counter(), 0
    async with asyncio.TaskGroup() as requests:
        while (now := time.perf_counter()) < start + SECONDS:
            due = start + number / rate if rate else now
            if due > now:
                await asyncio.sleep(0.001)
                continue
            requests.create_task(ask(await connections.get(), users[number % len(users)], due))
            number += 1
    return seconds


def feed(events):
    def paced():
        start = time.perf_counter()
        for number, event in enumerate(events):
            if number % 10 == 0:
                time.sleep(max(0, start + number / RATE - time.perf_counter()))
            yield event

    produce(Settings.load(), paced())


def time_a_click(live, user):
    """Seconds from sending a click on the head of a user's lists until it has left each of them."""
    store = live.store
    key = store.keys.top_prefix + user
    item = json.loads(store.client.get(key))[0]
    is_gone = {
        "stored": lambda: item not in json.loads(store.client.get(key)),
        "live": lambda: not live.rerank(user, [item], include_seen=False),
    }
    time.sleep(random.uniform(0, 0.03))  # so that clicks do not fall in step with the worker's batches
    seconds, start = {}, time.perf_counter()
    live.send(Event(user, item))
    while len(seconds) < len(is_gone):
        for name in is_gone.keys() - seconds.keys():
            if is_gone[name]():
                seconds[name] = time.perf_counter() - start
        time.sleep(0.002)
    return seconds["stored"], seconds["live"]


def report(what, seconds):
    median, p99, worst = np.percentile(seconds, [50, 99, 100]) * 1000
    print(f"{what}: median {median:.1f} ms, p99 {p99:.1f} ms, worst {worst:.1f} ms, of {len(seconds):,}")


if __name__ == "__main__":
    main(sys.argv[1])

"""A file through the local broker and `freshrank run` into Redis, checked against the file.

    python benchmarks/end_to_end.py FILE [--no-kill]

The file is sent first, so that the worker has the machine to itself; a partition of the local broker
holds some 200,000 compressed events. Unless told not to, it kills the worker with SIGKILL a third of
the way in and starts another.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from stack import FRESHRANK, local_stack

from freshrank import Recommender
from freshrank.sources.files import EventFile
from freshrank.store import generations
from freshrank.store.status import read_status

PARTITIONS = 16


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--no-kill", action="store_true")
    args = parser.parse_args()
    expected = defaultdict(list)
    for _, event in EventFile(args.file):
        expected[event.user].append(event)

    with local_stack(PARTITIONS) as store:
        subprocess.run([*FRESHRANK, "replay", args.file], check=True)
        empty = store.client.info("memory")["used_memory"]
        consume(store, sum(map(len, expected.values())), kill=not args.no_kill)
        report_memory(store, empty, len(expected))
        return check(store, Recommender(), expected)


def consume(store, total, kill):
    def wait_until(done):
        while not done(read_status(store)):
            if worker.poll() is not None:
                sys.exit("the worker has stopped")
            time.sleep(0.2)
        return time.monotonic()

    cpu_before = resource.getrusage(resource.RUSAGE_CHILDREN)
    worker = subprocess.Popen([*FRESHRANK, "run"])
    try:
        started = wait_until(lambda status: status.events)
        if kill:
            wait_until(lambda status: status.events >= total / 3)
            worker.kill()
            worker.wait()
            print(f"killed at {read_status(store).events:,} events")
            worker = subprocess.Popen([*FRESHRANK, "run"])
        committed = wait_until(lambda status: status.events >= total)
        listed = wait_until(lambda status: not status.lists_owed)
        if os.environ.get("FRESHRANK_REBUILD_INTERVAL") != "0":
            wait_until(
                lambda s: s.generation and generations.last_swept(store) == s.generation and not s.lists_owed
            )
    finally:
        worker.terminate()
        print(f"the worker exits {worker.wait()} on SIGTERM")
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(cpu_before[:2])
    print(f"{total / (committed - started):,.0f} events/s until all are committed")
    print(f"{total / (listed - started):,.0f} events/s until no list is owed")
    print(f"{total / cpu:,.0f} events per CPU-second of the worker and its rebuilds, start-up included")
    print(f"generation {read_status(store).generation}")


def report_memory(store, empty, users):
    client = store.client
    everything = client.info("memory")["used_memory"] - empty
    items = sum(client.memory_usage(key, samples=0) for key in client.scan_iter("*{model}*", count=10_000))
    print(f"Redis: {everything / 2**20:,.0f} MiB, of which {items / 2**20:,.0f} MiB are item tables")
    print(f"{everything / users:,.0f} bytes a user in all, {(everything - items) / users:,.0f} without them")


def check(store, recommender, expected):
    def facts(events):
        return Counter((e.item, e.type, e.rating, e.ts) for e in events)

    wrong_histories = wrong_lists = 0
    for user, events in expected.items():
        wrong_histories += facts(recommender.history(user)) != facts(events)
        listed = json.loads(store.client.get(store.keys.top_prefix + user) or "[]")
        wrong_lists += not listed or not {event.item for event in events}.isdisjoint(listed)
    print(f"of {len(expected):,} users ({read_status(store).users:,} stored):")
    print(f"  {wrong_histories:,} have a history unlike the file's")
    print(f"  {wrong_lists:,} have no list, or one with an item that they have met")
    return int(wrong_histories + wrong_lists > 0)


if __name__ == "__main__":
    sys.exit(main())

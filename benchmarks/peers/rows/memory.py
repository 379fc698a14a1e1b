"""What Redis takes for a user whose 10 events came through the worker: its growth, less the item tables."""

from figure import Figure
from stack import local_stack
from workload import Stream

from freshrank.sources.kafka.producer import produce

EVENTS = 10


def measure(workload):
    by_user = workload.stream(400_000, 20_000, 5_000).frame.groupby("user")
    stream = Stream(
        by_user.obj[(by_user.cumcount() < EVENTS) & (by_user["item"].transform("size") >= EVENTS)]
    )
    with local_stack(**stream.settings) as stack:
        client = stack.store.client
        produce(stack.settings, stream.events)
        empty = client.info("memory")["used_memory"]
        with stack.started("run") as worker:
            stack.wait_for_lists(worker, len(stream))
        growth = client.info("memory")["used_memory"] - empty
        items = sum(
            client.memory_usage(key, samples=0) for key in client.scan_iter("*{model}*", count=10_000)
        )
    note = f"{stream}; the item tables take {items / len(stream.items):,.0f} bytes an item"
    yield Figure(
        f"a user with {EVENTS} events and a list",
        (growth - items) / len(stream.users),
        "bytes",
        1000,
        note=note,
    )

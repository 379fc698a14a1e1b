"""Seeded events of any number, in time order and in bounded memory.

    python benchmarks/peers/traffic.py events.csv --events 30000000 --users 2000000 --items 1000000

Users' activity is heavy-tailed, and they come in sessions, each mostly within one of their favourite
topics. Items' appeal is heavy-tailed too; they are released over time, flare up and fade.
"""

import argparse
from pathlib import Path

import numpy as np

START, SPAN = 1_700_000_000, 30 * 86_400  # seconds
FEWEST_PERIODS, MOST_EVENTS_IN_PERIOD = 100, 100_000  # popularity is constant within a period
ITEMS_IN_TOPIC = 200
FAVOURITES = 3
SESSION_EVENTS, SESSION_GAP = 3, 60  # means; the gap is in seconds
STRAYING = 0.25  # the share of events that follow the crowd, not the session's topic
FLARE, FLARE_LIFE = 30, 0.03  # a new item's boost, and the share of the span over which it fades
RATING_FACTORS = 4


def generate(events, users, items, rated=False, seed=0):
    """Chunks of columns: user, item, ts and, if `rated`, rating. All users and items occur, if they fit."""
    random = np.random.default_rng(seed)
    activity = np.cumsum(random.lognormal(0, 1.1, users))
    appeal = random.lognormal(0, 1.8, items)
    release = np.maximum(random.uniform(-0.3, 1, items), 0)
    topics = max(1, items // ITEMS_IN_TOPIC)
    edges = np.linspace(0, items, topics + 1).astype(int)  # a topic is a range of items
    favourites = random.integers(topics, size=(users, FAVOURITES))
    rate = _rater(random, users, items) if rated else None

    periods = max(FEWEST_PERIODS, events // MOST_EVENTS_IN_PERIOD)
    new_users = np.array_split(np.arange(users), periods)
    new_items = np.array_split(np.argsort(release, kind="stable"), periods)
    for period, size in enumerate(np.diff(np.linspace(0, events, periods + 1).astype(int))):
        opens = random.random(size) < 1 / SESSION_EVENTS
        opens[0] = True
        session, sessions = np.cumsum(opens) - 1, opens.sum()
        visitors = np.searchsorted(activity, random.uniform(0, activity[-1], sessions))
        _introduce(random, new_users[period], visitors)
        topic = favourites[visitors, random.integers(FAVOURITES, size=sessions)][session]

        age = (period + 1) / periods - release
        popularity = np.cumulative_sum(
            appeal * (age > 0) * (1 + FLARE * np.exp(-abs(age) / FLARE_LIFE)), include_initial=True
        )
        strays = random.random(size) < STRAYING
        low, high = np.where(strays, 0, edges[topic]), np.where(strays, items, edges[topic + 1])
        item = np.searchsorted(popularity[1:], random.uniform(popularity[low], popularity[high]))
        _introduce(random, new_items[period], item)

        length, elapsed = SPAN / periods, np.cumsum(random.exponential(SESSION_GAP, size))
        offset = (random.uniform(0, length, sessions) - elapsed[opens])[session] + elapsed
        chunk = {
            "user": visitors[session],
            "item": item,
            "ts": (START + period * length + offset % length).round(3),
        }
        if rate:
            chunk["rating"] = rate(chunk["user"], item)
        order = np.argsort(chunk["ts"])
        yield {name: column[order] for name, column in chunk.items()}


def _introduce(random, newcomers, drawn):
    newcomers = newcomers[: len(drawn)]
    drawn[random.choice(len(drawn), len(newcomers), replace=False)] = newcomers


def _rater(random, users, items):
    """Half stars, from two biases, a low-rank taste and noise."""
    p, q = (random.normal(0, 0.45, (size, 1 + RATING_FACTORS)) for size in (users, items))

    def rate(user, item):
        liking = p[user, 0] + q[item, 0] + (p[user, 1:] * q[item, 1:]).sum(axis=1)
        return np.clip(np.round(2 * random.normal(3.5 + liking, 0.7)) / 2, 0.5, 5)

    return rate


def write_csv(path, chunks):
    with path.open("w") as file:
        for chunk in chunks:
            if not file.tell():
                print(*chunk, sep=",", file=file)
            line = ",".join(["%s"] * len(chunk)) + "\n"
            file.writelines(
                map(line.__mod__, zip(*(column.tolist() for column in chunk.values()), strict=True))
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path)
    for name, default in ("events", 1_000_000), ("users", 200_000), ("items", 15_000), ("seed", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--rated", action="store_true")
    options = vars(parser.parse_args())
    write_csv(options.pop("path"), generate(**options))

"""Exact top-10 lists without the user's own items, beside implicit's `recommend`.

implicit is given each user's row of the matrix ready sliced, and answers in row numbers. freshrank is
given ids and answers in ids. Users' vectors are up to date on both sides.
"""

import numpy as np
from figure import Figure, in_turn
from workload import confidences, fit_implicit

from freshrank import Model

N = 10
USERS = 2_000
BATCH_SIZES = 100, 1_000  # implicit gets the better


def measure(workload):
    for stream in workload.cases((300_000, 40_000, 15_000), (400_000, 40_000, 50_000)):
        yield from compare(stream)


def compare(stream):
    model = Model(**stream.settings)
    model.learn(stream.events)
    model.rebuild(threads=1)
    weighted = confidences(stream.counts)
    peer = fit_implicit(weighted, sweeps=2)  # its lookups cost the same after any number

    rows = np.random.default_rng(0).permutation(len(stream.users))[:USERS]
    users = [str(user) for user in stream.users[rows]]
    model.recommend_many(users)
    for user in users[:20]:
        if model.recommend(user, N) != model.recommend(user, 10_000)[:N]:
            raise AssertionError(f"the list of {user} is not the head of a longer one")

    def asking_implicit(groups):
        questions = [(group, weighted[group]) for group in groups]
        return lambda: [peer.recommend(group, seen, N) for group, seen in questions]

    def figure(what, ours, *theirs):
        time, *peer_times = (1e6 * time / len(users) for time in in_turn(ours, *theirs))
        return Figure(
            f"{what}, {len(stream.items):,} items", time, "µs a user", 2, "implicit", min(peer_times)
        )

    yield figure(
        "one user", lambda: [model.recommend(user, N) for user in users], asking_implicit(rows.tolist())
    )
    batchings = (np.split(rows, range(size, len(rows), size)) for size in BATCH_SIZES)
    yield figure("in bulk", lambda: model.recommend_many(users, N), *map(asking_implicit, batchings))

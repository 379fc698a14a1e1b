"""`Model.learn` beside River's BiasedMF at the same k. Each gets its input ready made."""

from figure import Figure, in_turn, seconds
from river.reco import BiasedMF
from workload import DEFAULTS

from freshrank import Model

K = DEFAULTS.factors
ONE_BY_ONE = 10_000


def measure(workload):
    for stream in workload.cases((150_000, 30_000, 5_000), (100_000, 2_000, 5_000, True)):
        yield from compare(stream, min(ONE_BY_ONE, len(stream) // 10))


def compare(stream, last):
    events = stream.events
    triples = [(event.user, event.item, 1.0 if event.rating is None else event.rating) for event in events]

    def ours(events=events):
        model = Model(factors=K, rating_factors=K, **stream.settings)
        model.learn(events)
        return model

    def river():
        learn_one = BiasedMF(n_factors=K, seed=0).learn_one
        for user, item, rating in triples:
            learn_one(user, item, rating)

    model = ours(events[:-last])  # which also loads the kernels
    rate, peer_rate = (len(events) / time for time in in_turn(ours, river, rounds=2))
    yield Figure(
        f"in bulk, k = {K}", rate, "events/s", 3, "River", peer_rate, more_is_better=True, note=str(stream)
    )
    each = seconds(lambda: [model.learn(event) for event in events[-last:]]) / last
    yield Figure("one event a call", each * 1e6, "µs", 50)

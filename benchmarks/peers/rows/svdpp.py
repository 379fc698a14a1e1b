"""Fitting SVD++ beside Surprise, both at its default k, on a random 80% of the ratings.

Each starts from its own training set, ready in memory: Surprise's `fit`, and `Model.rebuild`, which keeps
nothing that was learned online. Ratings get no weight as clicks, so that only the rating head is fitted.
"""

import numpy as np
import surprise
from figure import Figure, in_turn, seconds

from freshrank import Model

K = 20


def measure(workload):
    stream = workload.stream(180_000, 600, 9_000, rated=True)  # less repeats, the size of ml-latest-small
    if not stream.rated:
        return
    latest = list({(event.user, event.item): event for event in stream.events}.values())
    train, test = [], []
    for event, held_out in zip(latest, np.random.default_rng(0).random(len(latest)) < 0.2, strict=True):
        (test if held_out else train).append(event)

    def rmse(predict):
        return float(
            np.sqrt(np.mean([(predict(event.user, event.item) - event.rating) ** 2 for event in test]))
        )

    def loaded():
        model = Model(rating_model="svd++", rating_factors=K, type_weights={"rating": 0}, **stream.settings)
        model.learn(train)
        return model

    model = loaded()
    loading, ours = in_turn(loaded, lambda: model.rebuild(threads=1))

    dataset = surprise.Dataset(surprise.Reader(rating_scale=stream.settings["rating_scale"]))
    trainset = dataset.construct_trainset([(event.user, event.item, event.rating, None) for event in train])
    peer = surprise.SVDpp(K, cache_ratings=True, random_state=0)
    theirs = seconds(lambda: peer.fit(trainset))

    note = f"{len(train):,} ratings, which `learn` took in {loading:.2f} s beforehand"
    yield Figure(f"fit, k = {K}", ours, "s", 50, "Surprise", theirs, note=note)
    yield Figure(
        "its error", rmse(model.predict), "RMSE", 1, "Surprise", rmse(lambda *pair: peer.predict(*pair).est)
    )

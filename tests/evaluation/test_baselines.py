"""Each baseline against the same thing in plain, dense numpy."""

from math import inf

import numpy as np
import pytest

from freshrank import Event
from freshrank.evaluation import baselines
from freshrank.evaluation.baselines import MEAN_PRIOR, USUAL_HALF_LIFE, PeriodicAls, Trending, TruncatedSvd
from freshrank.evaluation.log import Log
from freshrank.settings import ModelSettings

FIT, NOW = 2000, 2400


def brought_up(contender):
    contender.advance(FIT)
    contender.rebuild()
    contender.advance(NOW)
    return contender


def assert_lists_the_best_unseen(contender, user, scores):
    log = contender.log
    scores = scores.copy()
    scores[[item for item in log.item[:NOW][log.user[:NOW] == user] if item < len(scores)]] = -inf
    assert scores[contender.recommend(user, 10)] == pytest.approx(np.sort(scores)[::-1][:10], rel=1e-3)


@pytest.mark.parametrize("half_life", [inf, 100])
def test_trending_and_most_popular(shop, half_life):
    log = shop()
    counts = np.zeros(len(log.item_names))
    for position in range(NOW):
        counts *= 0.5 ** (1 / half_life)
        counts[log.item[position]] += log.is_find[position]
    trending = brought_up(Trending(log, half_life))
    for user in range(20):
        assert_lists_the_best_unseen(trending, user, counts)


def test_periodic_als(shop, monkeypatch):
    monkeypatch.setattr(baselines, "ALS_SWEEPS", 200)  # to convergence
    log, alpha, l2 = shop(), 3, 10
    als = brought_up(PeriodicAls(log, 1, alpha, l2))
    q = als.q.astype(float)

    def counts_at(now):
        counts = np.zeros((len(log.user_names), len(log.item_names)))
        np.add.at(counts, (log.user[:now], log.item[:now]), log.weight[:now])
        return counts[:, : len(q)] / log.weight[:FIT][log.weight[:FIT] > 0].mean()

    def solved(counts, fixed):
        ridge = l2 * np.eye(fixed.shape[1])
        weighted = ((fixed.T * (1 + alpha * row), row > 0) for row in counts)
        return np.array([np.linalg.solve(left @ fixed + ridge, left @ liked) for left, liked in weighted])

    assert solved(counts_at(FIT).T, solved(counts_at(FIT), q)) == pytest.approx(q, abs=0.01)
    trend = np.bincount(log.item[:NOW], log.is_find[:NOW] * 2 ** (np.arange(NOW) / USUAL_HALF_LIFE))
    p = solved(counts_at(NOW), q)
    assert not p[-1].any(), "the last user should be a stranger"
    for user in range(len(p)):
        assert_lists_the_best_unseen(als, user, q @ p[user] if p[user].any() else trend)


def test_truncated_svd():
    draws = np.random.default_rng(0).integers((0, 0, 1), (60, 40, 6), (NOW, 3)).tolist()
    events = [Event(user, item, rating=stars, ts=ts) for ts, (user, item, stars) in enumerate(draws)]
    log = Log(events, ModelSettings())

    def ratings_at(now):
        ratings = np.full((60, 40), np.nan)
        for position in range(now):
            ratings[log.user[position], log.item[position]] = log.rating[position]
        return ratings

    def shrunk(values, axis):
        return np.nansum(values, axis, keepdims=True) / (
            np.isfinite(values).sum(axis, keepdims=True) + MEAN_PRIOR
        )

    def filled(ratings):
        means = item_means + shrunk(ratings - item_means, 1)
        return np.where(np.isnan(ratings), means, ratings), means

    mean = np.nanmean(ratings_at(FIT))
    item_means = mean + shrunk(ratings_at(FIT) - mean, 0)
    vt = np.linalg.svd(np.subtract(*filled(ratings_at(FIT))))[2][:5]
    matrix, means = filled(ratings_at(NOW))
    svd = brought_up(TruncatedSvd(log, 5))
    predicted = np.array([[svd.predict(user, item) for item in range(40)] for user in range(60)])
    assert predicted == pytest.approx(np.clip(means + (matrix - means) @ vt.T @ vt, 0.5, 5))


@pytest.mark.parametrize(("rating", "expected"), [(4, 4), (None, 2.75)])
def test_truncated_svd_with_nothing_to_factorise(rating, expected):
    log = Log([Event(ts % 7, ts % 11, rating=rating, ts=ts) for ts in range(NOW)], ModelSettings())
    assert brought_up(TruncatedSvd(log, 50)).predict(0, 0) == expected

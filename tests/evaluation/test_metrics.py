from math import log2

import numpy as np
import pytest
from scipy import stats

from freshrank.evaluation.metrics import Estimate, accuracy, estimate, jackknife, long_tail


def test_accuracy_on_worked_examples():
    hits = np.array([[0, 1, 0], [1, 0, 1], [1, 1, 1], [0, 0, 0]], bool)
    values = accuracy(hits, wanted=np.array([1, 2, 6, 1]))
    assert values["ndcg"] == pytest.approx([1 / log2(3), 1.5 / (1 + 1 / log2(3)), 1, 0])
    assert values["precision"] == pytest.approx([1 / 3, 2 / 3, 1, 0])
    assert values["recall"] == pytest.approx([1, 1, 0.5, 0])


def test_the_long_tail_is_what_lies_beyond_four_fifths_of_the_interest():
    assert long_tail(np.array([6, 50, 9, 35, 0])).tolist() == [True, False, True, False, True]
    assert not long_tail(np.full(10, 3)).any()


def test_the_jackknife_leaves_out_whole_users():
    assert jackknife(np.array([1.0, 2, 3, 10]), np.array([7, 9, 7, 3])) == pytest.approx([4, 2, 6, 14 / 3])


def test_with_one_probe_a_user_the_interval_is_students():
    values = np.random.default_rng(0).random(30)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    result = estimate(jackknife(values, np.arange(30)))
    assert (result.value - result.margin, result.value + result.margin) == pytest.approx((low, high))


def test_a_users_repeated_probes_do_not_narrow_the_interval():
    values, users = np.random.default_rng(0).random(30), np.arange(30)
    repeated = estimate(jackknife(values.repeat(50), users.repeat(50)))
    assert repeated.margin == pytest.approx(estimate(jackknife(values, users)).margin)


def test_pairing_shows_a_small_steady_lead():
    random, users = np.random.default_rng(0), np.arange(100)
    values = random.random(100)
    ours, theirs = jackknife(values + random.normal(0.01, 0.01, 100), users), jackknife(values, users)
    lead = estimate(ours - theirs)
    assert lead.value < estimate(ours).margin
    assert lead.beyond_noise
    assert not Estimate(0.01, 0.02).beyond_noise

from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Barrier

import pytest
from redis import ConnectionError

from freshrank import Event
from freshrank.errors import Unreachable
from freshrank.jobs.rebuilding.rebuild import rebuild
from freshrank.jobs.refresh import pay_all
from freshrank.store import shards
from freshrank.store.status import read_status
from harness import PATIENCE, items, learn, stored_list

ALL = [Event("ann", "tent", ts=1, id="e1"), Event("ann", "stove", ts=2), Event("ann", "lamp", rating=4, ts=3)]


@pytest.fixture(autouse=True)
def visit(store):
    visitors = [Event("visitor", "tent", ts=1, id="e1"), Event("visitor", "lamp", rating=4, ts=3)]
    learn(store, [*visitors, ALL[1], Event("bob", "sofa", ts=4), Event("bob", "rug", ts=4)])
    pay_all(store, 20)


def before_commit(monkeypatch, number, act):
    commit, commits = shards.commit, count()

    def interrupted(*arguments):
        if next(commits) == number:
            act()
        return commit(*arguments)

    monkeypatch.setattr(shards, "commit", interrupted)


def test_the_account_gets_the_events_once_and_the_visitor_is_gone(store, recommender):
    assert stored_list(store, "visitor")
    assert [recommender.merge("visitor", "ann") for _ in range(2)] == [2, 0]
    assert (recommender.history("ann"), recommender.history("visitor")) == (ALL, [])
    assert set(items(recommender.recommend("ann"))) == {"sofa", "rug"}
    pay_all(store, 20)
    assert (set(stored_list(store, "ann")), stored_list(store, "visitor")) == ({"sofa", "rug"}, None)
    assert (read_status(store).users, read_status(store).events) == (2, 5)


def test_an_account_may_be_new_and_a_stranger_or_oneself_changes_nothing(store, recommender):
    assert recommender.merge("ann", "ann") == recommender.merge("stranger", "nobody") == 0
    assert recommender.merge("visitor", "new") == 2
    assert (recommender.history("ann"), read_status(store).users) == ([ALL[1]], 3)


@pytest.mark.parametrize("commit", [0, 1])
def test_doing_it_again_finishes_an_interrupted_merge(store, recommender, monkeypatch, commit):
    def fail():
        raise ConnectionError

    before_commit(monkeypatch, commit, fail)
    with pytest.raises(Unreachable):
        recommender.merge("visitor", "ann")
    recommender.merge("visitor", "ann")
    assert (recommender.history("ann"), recommender.history("visitor")) == (ALL, [])
    assert read_status(store).events == 5


@pytest.mark.parametrize("commit", [0, 1])
@pytest.mark.parametrize("user", ["visitor", "ann"])
def test_an_event_that_arrives_meanwhile_is_kept(store, recommender, monkeypatch, commit, user):
    before_commit(monkeypatch, commit, lambda: learn(store, [Event(user, "rug", ts=5)]))
    recommender.merge("visitor", "ann")
    assert (recommender.history("ann"), recommender.history("visitor")) == (
        [*ALL, Event("ann", "rug", ts=5)],
        [],
    )


def test_a_rebuild_may_come_in_between(stack, recommender, monkeypatch):
    before_commit(monkeypatch, 1, lambda: rebuild(stack.settings()))
    assert recommender.merge("visitor", "ann") == 2
    assert (recommender.history("ann"), recommender.history("visitor")) == (ALL, [])


@pytest.mark.parametrize("commit", [0, 1])
def test_a_merge_the_other_way_at_the_same_time_loses_nothing(recommender, monkeypatch, commit):
    before_commit(monkeypatch, commit, lambda: recommender.merge("ann", "visitor"))
    recommender.merge("visitor", "ann")
    assert len(recommender.history("ann") + recommender.history("visitor")) == 3


def test_two_merges_in_opposite_directions_lose_nothing(store, recommender, monkeypatch):
    commit, commits, together = shards.commit, count(), Barrier(2, timeout=PATIENCE)

    def in_step(*arguments):
        if next(commits) >= 8:  # two rounds, each of two copies and then two deletions
            return commit(*arguments)
        together.wait()
        outcome = commit(*arguments)
        together.wait()
        return outcome

    monkeypatch.setattr(shards, "commit", in_step)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(recommender.merge, ["ann", "visitor"], ["visitor", "ann"]))
    assert sorted(len(recommender.history(user)) for user in ("ann", "visitor")) == [0, 3]

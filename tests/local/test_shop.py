from collections import Counter, defaultdict
from itertools import islice

import pytest

from freshrank.local.shop import DEPARTMENT_OF, DEPARTMENTS, shop_events


@pytest.fixture(scope="module")
def events():
    return list(islice(shop_events(shoppers=100), 30_000))


def test_the_seed_decides_the_events():
    first, again, other = (list(islice(shop_events(seed), 500)) for seed in (1, 1, 2))
    assert first == again != other


def test_events_keep_the_given_pace():
    assert [event.ts for event in islice(shop_events(start=100, per_second=2), 3)] == [100, 100.5, 101]


def test_every_product_is_in_one_department_and_gets_seen(events):
    assert sum(map(len, DEPARTMENTS.values())) == len(DEPARTMENT_OF) == 200
    assert {event.item for event in events} == set(DEPARTMENT_OF)


def test_each_step_of_the_funnel_is_rarer_than_the_last(events):
    by_frequency = [kind for kind, _ in Counter(event.type for event in events).most_common()]
    assert by_frequency == ["view", "click", "cart", "purchase", "rating"]
    assert {event.rating for event in events if event.type == "rating"} == {1, 2, 3, 4, 5}


def test_a_departments_first_product_far_outsells_its_last(events):
    counts = Counter(event.item for event in events)
    assert all(counts[products[0]] > 2 * counts[products[-1]] for products in DEPARTMENTS.values())


def test_shoppers_keep_to_two_departments_but_not_the_same_two(events):
    visits = defaultdict(Counter)
    for event in events:
        visits[event.user][DEPARTMENT_OF[event.item]] += 1
    favorites = [counts.most_common(2) for counts in visits.values()]
    assert sum(first + second for (_, first), (_, second) in favorites) > 0.85 * len(events)
    assert {department for (department, _), _ in favorites} == set(DEPARTMENTS)

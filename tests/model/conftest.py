from itertools import islice

import pytest

from freshrank import Model
from freshrank.local.shop import shop_events


@pytest.fixture(scope="session")
def shop():
    return list(islice(shop_events(shoppers=400), 12_000))


@pytest.fixture
def trained(shop):
    model = Model()
    model.learn(shop)
    return model

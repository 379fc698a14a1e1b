from itertools import islice

import pytest
from threadpoolctl import threadpool_limits

from freshrank.evaluation.log import Log
from freshrank.local.shop import shop_events
from freshrank.settings import ModelSettings


@pytest.fixture
def shop():
    """Makes logs of the simulated shop, whose times are rounded so that there are baskets."""

    def shop(change=lambda events: events):
        events = list(islice(shop_events(shoppers=150), 3000))
        for event in events:
            event.ts //= 1
        return Log(change(events), ModelSettings())

    return shop


@pytest.fixture(autouse=True)
def one_blas_thread():
    """On a busy machine, more make small products many times slower."""
    with threadpool_limits(1):
        yield

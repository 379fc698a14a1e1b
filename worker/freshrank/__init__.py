"""A streaming recommender: events from Kafka, online SVD++ in Redis, fresh top-N lists."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from freshrank.errors import FreshrankError
    from freshrank.events import Event
    from freshrank.model.model import Model
    from freshrank.products import Product
    from freshrank.serving.recommender import Recommender

__all__ = ["Event", "FreshrankError", "Model", "Product", "Recommender"]

_HOMES = {
    "Event": "events",
    "FreshrankError": "errors",
    "Model": "model.model",
    "Product": "products",
    "Recommender": "serving.recommender",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `freshrank --help` does not wait for numba."""
    if name not in _HOMES:
        raise AttributeError(f"module 'freshrank' has no attribute {name!r}")
    return getattr(import_module(f"freshrank.{_HOMES[name]}"), name)

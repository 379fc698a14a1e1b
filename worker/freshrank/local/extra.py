"""The `demo` extra, which only the local servers need."""

from importlib.util import find_spec

from freshrank.errors import FreshrankError


def require_demo_extra(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise FreshrankError(
            f"{purpose} needs the demo extra: run pip install '.[demo]' in freshrank's folder"
        )

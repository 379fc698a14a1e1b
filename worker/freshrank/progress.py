"""How a long job says where it is."""

from collections.abc import Callable

Progress = Callable[[str, float | None], None]  # (step, the share of it that is done, if that is known)


def silent(step: str, share: float | None) -> None:
    pass

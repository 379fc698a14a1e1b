"""What has threads of its own does not survive a fork."""

import os
from collections.abc import Callable
from threading import Lock
from typing import Generic, Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class PerProcess(Generic[T]):
    """One object for each process, made on first use."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[int, T] = {}
        self._locks: dict[int, Lock] = {}  # a lock, too, may have been copied while it was held

    def get(self) -> T:
        process = os.getpid()
        if process not in self._made:
            with self._locks.setdefault(process, Lock()):
                if process not in self._made:
                    self._made[process] = self._make()
        return self._made[process]

    def peek(self) -> T | None:
        return self._made.get(os.getpid())

    def close(self) -> None:
        if made := self._made.pop(os.getpid(), None):
            made.close()

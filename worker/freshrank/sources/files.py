"""A file of events, read as a stream."""

import gzip
import io
import zlib
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, dropwhile
from pathlib import Path

from freshrank.errors import BadEvent, FreshrankError
from freshrank.events import Event
from freshrank.sources.columns import TS
from freshrank.sources.formats import Rows, csv_rows, json_rows
from freshrank.sources.mapping import MAX_RECORD_SIZE, to_event
from freshrank.sources.times import AmbiguousDate, as_time, is_day_first

_BLOCK_SIZE = 2**16
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


class EventFile:
    """A CSV or JSON Lines file, gzipped or not. Each iteration reads it from the start.

    It yields `(line number, Event)`, or the row's `BadEvent` in the event's place. A fault of the
    whole file is raised as `FreshrankError`, at the line where it shows: read a file through before
    acting on it. `position` runs up to `size`, both in bytes on disk.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.position = 0
        try:
            self.size = self.path.stat().st_size
        except OSError as error:
            raise FreshrankError(f"{path}: {error.strerror}") from error
        if not self.path.is_file():
            raise FreshrankError(
                f"{path}: is a {'folder' if self.path.is_dir() else 'pipe or device'}, not a file"
            )

    def __iter__(self) -> Iterator[tuple[int, Event | BadEvent]]:
        try:
            yield from self._events()
        except UnicodeDecodeError as error:
            raise FreshrankError(
                f"{self.path}: not UTF-8 text: save it as CSV or JSON Lines in UTF-8"
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FreshrankError(f"{self.path}: the gzip data is cut off or damaged") from error
        except OSError as error:
            raise FreshrankError(f"{self.path}: {error.strerror}") from error
        except FreshrankError as error:
            raise FreshrankError(f"{self.path}: {error}") from error

    def _events(self) -> Iterator[tuple[int, Event | BadEvent]]:
        number = 0
        for number, row in self._rows():
            if isinstance(row, BadEvent):
                yield number, row
                continue
            try:
                try:
                    event = to_event(*row)
                except AmbiguousDate:
                    user, item, kind, rating, ts, id = row
                    event = to_event(user, item, kind, rating, as_time(ts, self._day_first), id)
            except AmbiguousDate as error:
                raise FreshrankError(f"line {number}: {error}") from error
            except BadEvent as error:
                yield number, error
                continue
            yield number, event
        if not number:
            raise FreshrankError("no rows below the header")

    @cached_property
    def _day_first(self) -> bool | None:
        """The order of day and month, if some of the file's dates prove it and none contradicts it."""
        rows = EventFile(self.path)._rows()  # a reader of its own, so that `position` stays put
        times = (row[TS] for _, row in rows if not isinstance(row, BadEvent))
        orders = {is_day_first(ts) for ts in times if isinstance(ts, str)} - {None}
        return orders.pop() if len(orders) == 1 else None

    def _rows(self) -> Rows:
        lines = dropwhile(lambda line: not line[1].strip(), enumerate(chain.from_iterable(self._blocks()), 1))
        first = next(lines, None)
        if first is None:
            raise FreshrankError("the file is empty")
        suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        is_json = suffix in _JSON_SUFFIXES or first[1].lstrip().startswith(("{", "[{"))
        return (json_rows if is_json else csv_rows)(chain([first], lines))

    def _blocks(self) -> Iterator[list[str]]:
        """The lines, a block at a time. Of an oversize line, only enough is kept to show that it is."""
        with self.path.open("rb") as raw:
            binary = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(b"\x1f\x8b") else raw
            with io.TextIOWrapper(binary, encoding="utf-8-sig") as text:
                while block := text.read(_BLOCK_SIZE):
                    block += (rest := text.readline(MAX_RECORD_SIZE + 1))
                    while rest and not rest.endswith("\n"):
                        rest = text.readline(_BLOCK_SIZE)
                    self.position = raw.tell()
                    yield block.removesuffix("\n").split("\n")
                self.position = self.size

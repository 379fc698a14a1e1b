"""A file of events."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path

from freshrank.errors import BadEvent, FreshrankError
from freshrank.events import Event
from freshrank.settings import FieldMapping, Settings
from freshrank.sources import layout
from freshrank.sources.cells import UnclosedQuote, read_cell
from freshrank.sources.columns import EVENT_NAMES, candidates, find_column, listed
from freshrank.sources.formats import SAMPLE_LINES, Header
from freshrank.sources.layout import Layout, Record
from freshrank.sources.presets import mapping_of
from freshrank.sources.sample import check_times, check_unused, is_recent_time
from freshrank.sources.table import Table
from freshrank.sources.times import AmbiguousDate, is_day_first

MOVIELENS_COLUMNS = ("user", "item", "rating", "ts")
_TS = Event.__struct_fields__.index("ts")


class EventFile(Table):
    """Each iteration reads the file from the start.

    It yields `(line number, Event)`, or the row's `BadEvent` in the event's place. A fault of the
    whole file is raised as `FreshrankError`, at the line where it shows: read a file through before
    acting on it.
    """

    def __init__(self, path: str | Path, settings: Settings | None = None) -> None:
        self._settings = settings = settings or Settings.model_construct()
        super().__init__(path, settings.encoding)
        self._mapping = mapping_of(settings)
        self._header = Header(self._fits, self._refusal, _implied_columns, settings.columns)
        self._layout_of = lru_cache(256)(self._find_layout)  # in JSON Lines, each record has its own keys

    def __iter__(self) -> Iterator[tuple[int, Event | BadEvent]]:
        with self.naming_faults():
            records = self.records(self._header)
            head = list(islice(records, SAMPLE_LINES))
            if not head:
                raise FreshrankError("no rows below the header")
            self._check([record for _, record in head if isinstance(record, dict)])
            for number, record in chain(head, records):
                if isinstance(record, BadEvent):
                    yield number, record
                    continue
                try:
                    for event in self._events(record):
                        yield number, event
                except (AmbiguousDate, UnclosedQuote) as error:
                    raise FreshrankError(f"line {number}: {error}") from error
                except BadEvent as error:
                    yield number, error

    def _events(self, record: Record) -> list[Event]:
        found, cells = self._layout_of(tuple(record))
        if cells:
            record = {name: read_cell(record[name], field) for name, field in cells}
        try:
            events = found.events(record, found.mapping.default_type, found.mapping.day_first)
        except AmbiguousDate:
            events = found.events(record, found.mapping.default_type, self._day_first)
        if not events:
            raise BadEvent("holds no event: it is about no item, or the mapping skips it")
        return events

    def _mapping_for(self, names: Sequence[str]) -> FieldMapping:
        """A preset does not keep a file of plain columns from being read."""
        is_plain = not _has(self._mapping.item, names) and candidates("item", EVENT_NAMES, names)
        return self._settings.mapping if is_plain else self._mapping

    def _find_layout(self, names: tuple[str, ...]) -> tuple[Layout, list[tuple[str, str]]]:
        """The mapping, filled in by usual names; and in delimited text, each column to read and its field."""
        mapping = self._mapping_for(names)
        paths = mapping.paths()
        taken = {text for texts in paths.values() for text in texts or ()}
        free = [name for name in names if name not in taken]
        for field in [field for field, texts in paths.items() if texts is None]:
            column = find_column(field, EVENT_NAMES, free, f"choose with --{field}-column")
            paths[field] = [column] if column else []
        found = Layout(mapping.model_copy(update=paths), self._settings)
        fields = dict.fromkeys(mapping.skip, "") | {
            text: field for field, texts in paths.items() for text in texts or ()
        }
        return found, [cell for cell in fields.items() if self.format == "delimited" and cell[0] in names]

    def _missing(self, names: Sequence[str], fields: Sequence[str] = ("user", "item")) -> list[str]:
        paths = self._mapping_for(names).paths()
        return [
            field
            for field in fields
            if not (
                candidates(field, EVENT_NAMES, names) if paths[field] is None else _has(paths[field], names)
            )
        ]

    def _fits(self, names: Sequence[str]) -> bool:
        return not self._missing(names)

    def _refusal(self, names: Sequence[str], field: str | None = None) -> FreshrankError:
        field = field or next(iter(self._missing(names)), "item")
        sought = " or ".join(map(repr, self._mapping_for(names).paths()[field] or [field]))
        headerless = "; if it has no header, give --columns" * (self.format == "delimited")
        return FreshrankError(
            f"no column {sought}, but the file has {listed(names)}: "
            f"name one with --{field}-column{headerless}"
        )

    def _check(self, sample: list[Record]) -> None:
        names = tuple(dict.fromkeys(chain.from_iterable(sample)))
        if not sample:
            return
        paths = self._settings.mapping.paths()
        # The first records of JSON Lines need not have every key, and a vendor's may be about no item.
        needed = [] if self._settings.preset or self._mapping.envelope else ["user", "item"]
        named = [field for field, texts in paths.items() if texts and self.format != "json"]
        if missing := self._missing(names, needed + named):
            raise self._refusal(names, missing[0])
        if self._settings.preset and self._mapping_for(names) is self._mapping:
            return
        if self.format != "json":
            self._layout_of(names)  # two columns for one field are then a fault of the file, not of each row
        check_times(list(self._times(sample)))
        unnamed = self._missing(names, [field for field, texts in paths.items() if texts is None])
        for name in names:
            is_usual = any(candidates(field, EVENT_NAMES, [name]) for field in paths)
            if not is_usual and not any(name in (texts or ()) for texts in paths.values()):
                check_unused(name, sample, unnamed)

    def _times(self, records: Iterator[Record | BadEvent] | list[Record]) -> Iterator[object]:
        for record in records:
            if isinstance(record, dict):
                with suppress(BadEvent):
                    yield from (row[_TS] for row in self._layout_of(tuple(record))[0].rows(record))

    @cached_property
    def _day_first(self) -> bool | None:
        """The order of day and month, if some of the file's dates prove it and none contradicts it."""
        position = self.position
        times = self._times(record for _, record in self.records(self._header))
        orders = {is_day_first(ts) for ts in times if isinstance(ts, str)} - {None}
        self.position = position
        return orders.pop() if len(orders) == 1 else None


def _has(texts: Sequence[str] | None, names: Sequence[str]) -> bool:
    return any(layout.Path(text).is_among(names) for text in texts or ())


def _implied_columns(cells: Sequence[str], separator: str) -> Sequence[str]:
    """MovieLens's two forms with no header. With commas, well-known files differ on which id comes first."""
    is_rating = len(cells) == 4 and cells[2].replace(".", "").isdecimal() and is_recent_time(cells[3])
    return MOVIELENS_COLUMNS if is_rating and separator in ("::", "\t") else ()

"""A file of events."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import chain, islice
from pathlib import Path

from freshrank.errors import BadEvent, FreshrankError
from freshrank.events import Event
from freshrank.settings import FieldMapping, Settings
from freshrank.sources import layout
from freshrank.sources.files.blocks import Block, Faults, converted, to_block
from freshrank.sources.files.cells import UnclosedQuote, needs_reading, read_cell
from freshrank.sources.files.columns import EVENT_NAMES, candidates, find_column, listed
from freshrank.sources.files.formats import SAMPLE_LINES, Chunk, Header, in_line_order
from freshrank.sources.files.lookalikes import check_times, check_unused, is_recent_time
from freshrank.sources.files.returns import returns_in
from freshrank.sources.files.table import Table
from freshrank.sources.layout import Layout, Record
from freshrank.sources.presets import mapping_of
from freshrank.sources.times import AmbiguousDate, is_day_first

MOVIELENS_COLUMNS = ("user", "item", "rating", "ts")
_FIELDS = Event.__struct_fields__
_TS = _FIELDS.index("ts")
_NO_EVENT = "holds no event: it is about no item, or the mapping skips it"


class EventFile(Table):
    """Each reading starts at the top.

    A fault of the whole file is raised as `FreshrankError` where it shows: read a file through before
    acting on it.
    """

    def __init__(self, path: str | Path, settings: Settings | None = None) -> None:
        self._settings = settings = settings or Settings.model_construct()
        super().__init__(path, settings.encoding)
        self._mapping = mapping_of(settings)
        self._day_first = self._mapping.day_first
        self._header = Header(self._fits, self._refusal, _implied_columns, settings.columns)
        self._layout_of = lru_cache(256)(self._find_layout)  # in JSON Lines, each record has its own keys

    def __iter__(self) -> Iterator[tuple[int, Event | BadEvent]]:
        """`(line number, Event)`, or the row's `BadEvent` in the event's place."""
        for block, refused in self.blocks():
            yield from in_line_order(zip(block.lines, block.events(), strict=True), refused)

    def blocks(self) -> Iterator[tuple[Block, list[tuple[int, BadEvent]]]]:
        """Events, and the lines among them that give none."""
        with self.naming_faults():
            head = [record for _, record in islice(self.records(self._header), SAMPLE_LINES)]
            if not head:
                raise FreshrankError("no rows below the header")
            self._check([record for record in head if isinstance(record, dict)])
            for chunk in self.chunks(self._header):
                block, faults = self._block(chunk)
                if any(isinstance(fault, AmbiguousDate) for fault in faults.values()):
                    self._day_first = self._proven_order()
                    block, faults = self._block(chunk)
                yield block, [(line, _of_one_row(line, faults[line])) for line in sorted(faults)]

    def _block(self, chunk: Chunk) -> tuple[Block, Faults]:
        faults: Faults = {**chunk.unreadable}
        raw = self._raw(chunk, faults)
        faults = returns_in(chunk) | faults
        block = to_block(*raw, self._day_first, faults)
        if block.lines != chunk.lines:
            faults = dict.fromkeys({*chunk.lines} - {*block.lines}, BadEvent(_NO_EVENT)) | faults
        return block, faults

    def _raw(self, chunk: Chunk, faults: Faults) -> tuple[list[int], list[Layout], list[list[object]]]:
        """For each event that the rows may hold: its line, its layout, and its values in columns."""
        if chunk.columns and chunk.lines:
            with suppress(BadEvent):  # columns that make no layout are reported below, for each row
                found, size = self._layout_of(tuple(chunk.columns)), len(chunk.lines)
                if self.format == "delimited":
                    chunk = _cleaned(chunk, found.mapping, faults)
                if found.keys:
                    columns = [chunk.columns.get(key, [None] * size) for key in found.keys]
                    return chunk.lines, [found] * size, columns
        lines, layouts = [], []
        values: list[object] = []
        for line, record in chunk.records():
            try:
                found = self._layout_of(tuple(record))
                for row in found.rows(record):
                    lines.append(line)
                    layouts.append(found)
                    values += row
            except BadEvent as error:
                faults.setdefault(line, error)
        return lines, layouts, [values[place :: len(_FIELDS)] for place in range(len(_FIELDS))]

    def _mapping_for(self, names: Sequence[str]) -> FieldMapping:
        """A preset does not keep a file of plain columns from being read."""
        if "freshrank" in names:  # our own export
            return FieldMapping()
        is_plain = not _has(self._mapping.item, names) and candidates("item", EVENT_NAMES, names)
        return self._settings.mapping if is_plain else self._mapping

    def _find_layout(self, names: tuple[str, ...]) -> Layout:
        """The mapping, filled in by usual names."""
        mapping = self._mapping_for(names)
        paths = mapping.paths()
        taken = {text for texts in paths.values() for text in texts or ()}
        free = [name for name in names if name not in taken]
        for field in [field for field, texts in paths.items() if texts is None]:
            column = find_column(field, EVENT_NAMES, free, f"choose with --{field}-column")
            paths[field] = [column] if column else []
        return Layout(mapping.model_copy(update=paths), self._settings.type_weights)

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
        if not sample or "freshrank" in names:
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

    def _times(self, records: list[Record]) -> Iterator[object]:
        for record in records:
            with suppress(BadEvent):
                yield from (row[_TS] for row in self._layout_of(tuple(record)).rows(record))

    def _proven_order(self) -> bool | None:
        """The order of day and month, if some of the file's dates prove it and none contradicts it."""
        position = self.position
        columns = (self._raw(chunk, {})[2][_TS] for chunk in self.chunks(self._header))
        orders = {is_day_first(ts) for times in columns for ts in times if isinstance(ts, str)} - {None}
        self.position = position
        return orders.pop() if len(orders) == 1 else None


def _cleaned(chunk: Chunk, mapping: FieldMapping, faults: Faults) -> Chunk:
    """With values in place of the cells that the mapping reads."""
    fields = dict.fromkeys(mapping.skip, "") | {
        text: field for field, texts in mapping.paths().items() for text in texts or ()
    }
    columns = {}
    for name, field in fields.items():
        if name in chunk.columns:
            cells = list(map(str.strip, chunk.columns[name]))
            if needs_reading(cells, field):
                cells = converted(chunk.lines, faults, cache(partial(read_cell, field=field)), cells)
            columns[name] = cells
    return Chunk(chunk.lines, chunk.columns | columns)


def _of_one_row(line: int, fault: BadEvent | UnclosedQuote) -> BadEvent:
    """Raise a fault that puts other rows in doubt."""
    if isinstance(fault, AmbiguousDate | UnclosedQuote):
        raise FreshrankError(f"line {line}: {fault}") from fault
    return fault


def _has(texts: Sequence[str] | None, names: Sequence[str]) -> bool:
    return any(layout.Path(text).is_among(names) for text in texts or ())


def _implied_columns(cells: Sequence[str], separator: str) -> Sequence[str]:
    """MovieLens's two forms with no header. With commas, well-known files differ on which id comes first."""
    is_rating = len(cells) == 4 and cells[2].replace(".", "").isdecimal() and is_recent_time(cells[3])
    return MOVIELENS_COLUMNS if is_rating and separator in ("::", "\t") else ()

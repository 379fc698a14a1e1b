"""CSV and JSON Lines: numbered lines in, the raw values of each row's fields out."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from operator import itemgetter

import msgspec

from freshrank.errors import BadEvent, FreshrankError
from freshrank.sources.columns import RATING, check_sample, find_columns, is_header, no_header
from freshrank.sources.mapping import MAX_RECORD_SIZE, OVERSIZE, decode_json, id_in_cell

Lines = Iterator[tuple[int, str]]
Rows = Iterator[tuple[int, Sequence[object] | BadEvent]]

SAMPLE_LINES = 50
_SEPARATORS = ",;\t|"
# How databases, R and spreadsheets write "no value". Taken as an id, it would merge many users into one.
_NO_VALUE = frozenset({"NA", "N/A", "#N/A", "NULL", "null", "None", "\\N", "NaN", "nan"})
_OBJECT = msgspec.json.Decoder(dict[str, object])


def json_rows(lines: Lines) -> Rows:
    head = list(islice(lines, SAMPLE_LINES))
    opening = "".join(head[0][1][:80].split())
    if opening in ("[", "{") or opening.startswith("[{"):
        raise FreshrankError("JSON Lines has one object on each line; `jq -c '.[]'` converts an array")
    sample = [record for _, record in _json_objects(head) if isinstance(record, dict)]
    names = list(dict.fromkeys(chain.from_iterable(sample)))
    if sample and not is_header(names):
        raise no_header(names)
    check_sample(sample)
    for number, record in _json_objects(chain(head, lines)):
        if isinstance(record, BadEvent):
            yield number, record
            continue
        try:
            yield number, [record[name] if name else None for name in find_columns(tuple(record))]
        except BadEvent as error:
            yield number, error


def _json_objects(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, dict[str, object] | BadEvent]]:
    for number, line in lines:
        if line.strip():
            try:
                yield number, decode_json(line.encode(), _OBJECT)
            except BadEvent as error:
                yield number, error


def csv_rows(lines: Lines) -> Rows:
    header, separator = _find_header(lines)
    names = _split(header, separator)
    width = len(names)
    # A missing column reads the None that is appended to each row.
    pick = itemgetter(*(names.index(name) if name else width for name in find_columns(tuple(names))))
    head = list(islice(lines, SAMPLE_LINES))
    sample = (_split(line, separator) for _, line in head)
    check_sample([dict(zip(names, cells, strict=True)) for cells in sample if len(cells) == width])
    lines = chain(head, lines)
    repeated_header = (header, "\ufeff" + header)  # files joined with cat
    blank = separator + ' \t"'
    for number, line in lines:
        if len(line) > MAX_RECORD_SIZE:
            yield number, BadEvent(OVERSIZE)
            continue
        if not line.strip(blank) or line in repeated_header:
            continue
        try:
            cells = _read_quoted(number, line, lines, separator) if '"' in line else line.split(separator)
        except csv.Error as error:
            yield number, BadEvent(f"not valid CSV: {error}")
            continue
        values = pick([*map(str.strip, cells), None]) if len(cells) == width else None
        if '"' in line and any("\n" in cell for cell in filter(None, values or cells)):
            raise _unclosed_quote(number)
        if values is None:
            yield number, BadEvent(f"the header has {width} columns, but this row has {len(cells)}")
            continue
        row = list(values) if _NO_VALUE.isdisjoint(values) else _without_placeholders(values)
        try:
            for place, field in (0, "user"), (1, "item"), (5, "id"):
                if isinstance(cell := row[place], str):
                    row[place] = id_in_cell(cell, field)
            yield number, row
        except BadEvent as error:
            yield number, error


def _without_placeholders(values: Sequence[object]) -> list[object]:
    cleaned = [None if value in _NO_VALUE else value for value in values]
    if values[RATING] in ("NaN", "nan"):
        cleaned[RATING] = values[RATING]  # a broken rating, which must not pass for a click
    return cleaned


def _find_header(lines: Lines) -> tuple[str, str]:
    """The header and its separator. Lines above it, such as a title, are passed over."""
    widest: list[str] = []
    for number, line in islice(lines, SAMPLE_LINES):
        if len(line) > MAX_RECORD_SIZE:
            raise FreshrankError(f"line {number} is {OVERSIZE}")
        for separator in _SEPARATORS:
            names = _split(line, separator)
            if is_header(names):
                return line, separator
            widest = max(widest, names, key=len)
    raise no_header(widest)


def _split(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return []


def _read_quoted(number: int, line: str, rest: Lines, separator: str) -> list[str]:
    """The cells of a row with quotes, which may take further lines from `rest`."""
    texts = (text.rstrip(" ") + "\n" for _, text in chain([(number, line)], rest))
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader)
    except csv.Error as error:
        if reader.line_num > 1:
            raise _unclosed_quote(number) from error
        raise


def _unclosed_quote(number: int) -> FreshrankError:
    # Not a BadEvent: where the following rows start is no longer known.
    return FreshrankError(
        f"line {number}: a quote is not closed and runs into the next rows: close or remove it"
    )

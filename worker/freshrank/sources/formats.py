"""Delimited text and JSON Lines: numbered lines in, numbered records out."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from freshrank.errors import BadEvent, FreshrankError
from freshrank.sources.cells import UnclosedQuote
from freshrank.sources.layout import Record
from freshrank.sources.mapping import MAX_RECORD_SIZE, OBJECT, OVERSIZE, decode_json

Lines = Iterator[tuple[int, str]]
Records = Iterator[tuple[int, Record | BadEvent]]

SAMPLE_LINES = 50
_SEPARATORS = ("::", ",", ";", "\t", "|")


@dataclass
class Header:
    """How to come by the names of the columns."""

    fits: Callable[[Sequence[str]], bool]
    refusal: Callable[[Sequence[str]], FreshrankError]
    implied: Callable[[Sequence[str], str], Sequence[str]]  # by a first row and its separator, if any are
    given: Sequence[str] = ()


def json_records(lines: Lines) -> Records:
    first = next(lines)
    opening = "".join(first[1][:80].split())
    if opening in ("[", "{") or opening.startswith("[{"):
        raise FreshrankError("JSON Lines has one object on each line; `jq -c '.[]'` converts an array")
    for number, line in chain([first], lines):
        if line.strip():
            try:
                yield number, decode_json(line.removeprefix("\ufeff").encode(), OBJECT)
            except BadEvent as error:
                yield number, error


def delimited_records(lines: Lines, header: Header) -> Records:
    head = list(islice(lines, SAMPLE_LINES))
    start, names, separator = _find_columns(head, header)
    # Names that come twice are told apart, so that the second cannot take the first's place unnoticed.
    names = [name + " " * names[:place].count(name) for place, name in enumerate(names)]
    repeated_header = (head[start - 1][1], "\ufeff" + head[start - 1][1]) if start else ()  # joined with cat
    width, blank = len(names), separator + ' \t"'
    lines = chain(head[start:], lines)
    for number, line in lines:
        if len(line) > MAX_RECORD_SIZE:
            yield number, BadEvent(OVERSIZE)
            continue
        if not line.strip(blank) or line in repeated_header:
            continue
        try:
            quoted = '"' in line and separator != "::"
            cells = _read_quoted(line, lines, separator, width) if quoted else line.split(separator)
        except UnclosedQuote as error:
            raise FreshrankError(f"line {number}: {error}") from error
        except csv.Error as error:
            yield number, BadEvent(f"not valid CSV: {error}")
            continue
        if len(cells) == width:
            yield number, dict(zip(names, cells, strict=False))
        else:
            yield number, BadEvent(f"the header has {width} columns, but this row has {len(cells)}")


def _find_columns(head: list[tuple[int, str]], header: Header) -> tuple[int, list[str], str]:
    """Where the rows start, their columns and their separator. Lines above a header are passed over."""
    splits = []
    for place, (number, line) in enumerate(head):
        if len(line) > MAX_RECORD_SIZE:
            raise FreshrankError(f"line {number} is {OVERSIZE}")
        for separator in _SEPARATORS:
            cells = _split(line, separator)
            if len(cells) > 1 and not header.given and header.fits(cells):
                return place + 1, cells, separator
            splits.append((cells, separator))
    for cells, separator in splits[: len(_SEPARATORS)]:
        names = list(header.given or header.implied(cells, separator))
        if len(names) == len(cells) > 0:
            return int(header.fits(cells)), names, separator
    widest = max((cells for cells, _ in splits), key=len)
    if header.given:
        raise FreshrankError(f"--columns names {len(header.given)} columns, but the file has {len(widest)}")
    raise header.refusal(widest)


def _split(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        rows = csv.reader([line], delimiter=separator[0], skipinitialspace=True)
        return [cell.strip() for cell in (line.split(separator) if separator == "::" else next(rows))]
    return []


def _read_quoted(line: str, rest: Lines, separator: str, width: int) -> list[str]:
    """The cells of a row with quotes, which may take further lines from `rest`."""
    texts = (text.rstrip(" ") + "\n" for text in chain([line], (text for _, text in rest)))
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error as error:
        raise (UnclosedQuote() if reader.line_num > 1 else error) from None
    if reader.line_num > 1 and len(cells) != width:
        raise UnclosedQuote
    return cells

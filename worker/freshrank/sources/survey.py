"""A first reading of a file, before anything is written: what can be used, and what is left out and why."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NoReturn

from freshrank.errors import BadEvent, FreshrankError, OffScale, UnknownType
from freshrank.events import Event
from freshrank.settings import ModelSettings
from freshrank.sources.files import EventFile

MOST_OFF_SCALE = 0.2  # of the ratings; more than this are not slips
MOST_UNKNOWN = 0.5  # of the rows
MOST_REASONS = 20
EXAMPLE_LINES = 3
PROGRESS_EVERY = 10_000


@dataclass
class Skipped:
    reason: str = ""  # of the first such row
    rows: int = 0
    lines: list[int] = field(default_factory=list)

    def count(self, line: int, reason: str) -> None:
        self.reason = self.reason or reason
        self.rows += 1
        if len(self.lines) < EXAMPLE_LINES:
            self.lines.append(line)


@dataclass
class Survey:
    usable: int
    skipped: list[Skipped]


def survey(file: EventFile, settings: ModelSettings | None, progress: Callable[[float], None]) -> Survey:
    """Count the rows, and raise if the file as a whole does not fit the settings."""
    usable = rated = 0
    kinds: defaultdict[str, Skipped] = defaultdict(Skipped)
    classes: defaultdict[type[BadEvent], Skipped] = defaultdict(Skipped)
    for line, row in _judged(file, settings, progress):
        if isinstance(row, Event):
            usable += 1
            rated += row.rating is not None
            continue
        # Faults that differ only in their value are one kind.
        kind = str(row) if isinstance(row, UnknownType) else re.sub(r"'.*'|-?\d[\d.e+]*", "", str(row))
        if kind in kinds or len(kinds) < MOST_REASONS:
            kinds[kind].count(line, str(row))
        else:
            kinds[""].count(line, "other reasons")
        classes[type(row)].count(line, str(row))

    def refuse(cause: Skipped) -> NoReturn:
        raise FreshrankError(
            f"{file.path}: nothing was taken, as {cause.rows:,} rows are like "
            f"line {cause.lines[0]}: {cause.reason}"
        )

    commonest = sorted(kinds.values(), key=lambda skipped: -skipped.rows)
    off_scale, unknown = classes[OffScale], classes[UnknownType]
    if off_scale.rows > MOST_OFF_SCALE * (rated + off_scale.rows):
        refuse(off_scale)
    if unknown.rows > MOST_UNKNOWN * (usable + unknown.rows):
        refuse(unknown)
    if not usable:
        refuse(commonest[0])
    return Survey(usable, commonest)


def usable_events(
    file: EventFile, settings: ModelSettings | None, progress: Callable[[float], None]
) -> Iterator[Event]:
    return (row for _, row in _judged(file, settings, progress) if isinstance(row, Event))


def _judged(
    file: EventFile, settings: ModelSettings | None, progress: Callable[[float], None]
) -> Iterator[tuple[int, Event | BadEvent]]:
    for count, (line, row) in enumerate(file):
        try:
            if settings and isinstance(row, Event):
                settings.check(row)
        except BadEvent as error:
            row = error
        if not count % PROGRESS_EVERY:
            progress(file.position / file.size)
        yield line, row
    progress(1)

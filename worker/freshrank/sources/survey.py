"""A first reading of a file, before anything is written: what can be used, and what is left out and why."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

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
    file: str = ""

    def count(self, line: int, reason: str) -> None:
        self.reason = self.reason or reason
        self.rows += 1
        if len(self.lines) < EXAMPLE_LINES:
            self.lines.append(line)


@dataclass
class Survey:
    usable: int
    skipped: list[Skipped]


class Skips:
    """The rows of one file that were left out, by kind."""

    def __init__(self, file: str) -> None:
        self._kinds: defaultdict[str, Skipped] = defaultdict(lambda: Skipped(file=file))

    def count(self, line: int, error: BadEvent) -> None:
        kind = kind_of(error)
        if kind in self._kinds or len(self._kinds) < MOST_REASONS:
            self._kinds[kind].count(line, str(error))
        else:
            self._kinds[""].count(line, "other reasons")

    def commonest(self) -> list[Skipped]:
        return sorted(self._kinds.values(), key=lambda skipped: -skipped.rows)


def kind_of(error: BadEvent) -> str:
    """Faults that differ only in their value are one kind."""
    return str(error) if isinstance(error, UnknownType) else re.sub(r"'.*'|-?\d[\d.e+]*", "", str(error))


def nothing_taken(cause: Skipped) -> FreshrankError:
    rows = f"{cause.rows:,} rows are like" if cause.rows > 1 else "of"
    return FreshrankError(f"nothing was taken, because {rows} line {cause.lines[0]}: {cause.reason}")


def survey(
    file: EventFile,
    settings: ModelSettings | None,
    progress: Callable[[float], None],
    keep: Callable[[Event], None] = lambda _: None,
) -> Survey:
    """Count the rows, hand `keep` the usable ones, and raise if the file does not fit the settings."""
    usable = rated = 0
    skips = Skips(file.name)
    classes: defaultdict[type[BadEvent], Skipped] = defaultdict(Skipped)
    for line, row in _judged(file, settings, progress):
        if isinstance(row, Event):
            usable += 1
            rated += row.rating is not None
            keep(row)
        else:
            skips.count(line, row)
            classes[type(row)].count(line, str(row))

    off_scale, unknown = classes[OffScale], classes[UnknownType]
    with file.naming_faults():
        if off_scale.rows > MOST_OFF_SCALE * (rated + off_scale.rows):
            raise nothing_taken(off_scale)
        if unknown.rows > MOST_UNKNOWN * (usable + unknown.rows):
            raise nothing_taken(unknown)
        if not usable:
            raise nothing_taken(skips.commonest()[0])
    return Survey(usable, skips.commonest())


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

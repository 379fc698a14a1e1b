"""A first reading of a file, before anything is written: what can be used, and what is left out and why."""

import re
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
    reason: str  # of the first such row
    rows: int = 0
    lines: list[int] = field(default_factory=list)


@dataclass
class Survey:
    usable: int
    skipped: list[Skipped]


def survey(file: EventFile, settings: ModelSettings | None, progress: Callable[[float], None]) -> Survey:
    """Count the rows, and raise if the file as a whole does not fit the settings."""
    usable = rated = 0
    skipped: dict[str, Skipped] = {}
    unknown, off_scale = Skipped(""), Skipped("")
    for line, row in _judged(file, settings, progress):
        if isinstance(row, Event):
            usable += 1
            rated += row.rating is not None
            continue
        # Faults that differ only in their value are one kind.
        kind = str(row) if isinstance(row, UnknownType) else re.sub(r"'.*'|-?\d[\d.e+]*", "", str(row))
        if kind not in skipped and len(skipped) >= MOST_REASONS:
            kind = ""
        tallies = [skipped.setdefault(kind, Skipped(str(row) if kind else "other reasons"))]
        tallies += (
            [unknown] if isinstance(row, UnknownType) else [off_scale] if isinstance(row, OffScale) else []
        )
        for tally in tallies:
            tally.reason = tally.reason or str(row)
            tally.rows += 1
            if len(tally.lines) < EXAMPLE_LINES:
                tally.lines.append(line)

    commonest = sorted(skipped.values(), key=lambda tally: -tally.rows)
    for tally, limit in (
        (off_scale, MOST_OFF_SCALE * (rated + off_scale.rows)),
        (unknown, MOST_UNKNOWN * (usable + unknown.rows)),
        *([] if usable else [(commonest[0], 0)]),
    ):
        if tally.rows > limit:
            raise FreshrankError(
                f"{file.path}: nothing was taken, as {tally.rows:,} rows are like "
                f"line {tally.lines[0]}: {tally.reason}"
            )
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
            if settings and isinstance(row, Event) and not settings.accepts(row):
                row = UnknownType(f"type {row.type!r} has no weight (the type_weights setting)")
        except OffScale as error:
            row = error
        if not count % PROGRESS_EVERY:
            progress(file.position / file.size)
        yield line, row
    progress(1)

"""Events put in time order on disk, so that their number does not matter to memory."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import msgspec

from freshrank.errors import FreshrankError
from freshrank.events import MAX_TIME, Event
from freshrank.progress import Progress
from freshrank.settings import ModelSettings, Settings
from freshrank.sources.blocks import Block
from freshrank.sources.files import EventFile
from freshrank.sources.survey import Survey, survey
from freshrank.sources.untimed import Untimed, scrambled

PROGRESS_EVERY = 10_000
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Event).decode
_IN_ORDER = """
    SELECT event, row_number() OVER (PARTITION BY ts, file, event ORDER BY rowid)
    FROM events
    ORDER BY ts, CASE WHEN :shuffle AND file = 0 THEN scrambled(rowid) ELSE rowid END
"""


class Timeline:
    """The usable events of some files, oldest first. Those with no time come last, in the order read,
    unless that order is by item: then they are shuffled.

    In a file's own order, which is often by user or by item, the model would see trends that never were.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self.survey = Survey(0, [])
        self._database = database
        self._files = 0
        self._untimed = Untimed()
        database.create_function("scrambled", 1, scrambled)
        database.execute("CREATE TABLE events (ts REAL, file INTEGER, event BLOB)")

    def add(self, file: EventFile, rules: ModelSettings | None, progress: Callable[[float], None]) -> None:
        self._files += 1
        found = survey(file, rules, progress, self._keep)
        self.survey = Survey(self.survey.usable + found.usable, self.survey.skipped + found.skipped)

    def events(self, progress: Callable[[float], None]) -> Iterator[tuple[Event, int]]:
        """Each event, and its number among equal ones, from 1."""
        rows = self._database.execute(_IN_ORDER, {"shuffle": self._untimed.are_by_item})
        for done, (event, number) in enumerate(rows):
            if not done % PROGRESS_EVERY:
                progress(done / self.survey.usable)
            yield _decode(event), number
        progress(1)

    def _keep(self, block: Block) -> None:
        # An equal row in another file is an overlap if it has a time, and a repeat if it has none.
        self._untimed.add(block.untimed_items())
        rows = (
            (MAX_TIME, 0, _encode(e)) if e.ts is None else (e.ts, self._files, _encode(e))
            for e in block.events()
        )
        self._database.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)


@contextmanager
def read_timeline(
    paths: Sequence[Path],
    settings: Settings,
    rules: ModelSettings | None,
    progress: Progress,
) -> Iterator[Timeline]:
    """Every file is read through, and may be refused, before the first event comes out."""
    files = [EventFile(path, settings) for path in {path.resolve(): path for path in paths}.values()]

    def checking(done: int, share: float) -> None:
        progress("Checking", (done + share) / len(files))

    try:
        with closing(sqlite3.connect("")) as database:  # a file with no name, which goes with the process
            timeline = Timeline(database)
            for done, file in enumerate(files):
                timeline.add(file, rules, partial(checking, done))
            yield timeline
    except sqlite3.OperationalError as error:
        raise FreshrankError(f"cannot sort the rows on disk: {error}; TMPDIR chooses the folder") from error

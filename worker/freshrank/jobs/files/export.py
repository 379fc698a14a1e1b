"""`freshrank export`: stored events as JSON Lines, which `import` reads back. That is the backup."""

import gzip
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from freshrank.errors import FreshrankError, naming
from freshrank.events import Event, as_id
from freshrank.progress import Progress
from freshrank.sources.mapping import encode_message
from freshrank.store import horizons, records, shards
from freshrank.store.store import Store


def _encode_lines(events: Iterable[Event]) -> bytes:
    """Marked and in ASCII, so that no `mapping` or `encoding` changes how they are read back."""
    return b"".join(
        (line if line.isascii() else _escaped(line)) + b"\n" for line in map(encode_message, events)
    )


def _escaped(line: bytes) -> bytes:
    return json.dumps(json.loads(line), separators=(",", ":")).encode()


def export(store: Store, out: IO[bytes], users: Sequence[str], progress: Progress) -> int:
    """These users' events; or with none given, everyone's, and who is forgotten. Returns the events."""
    count = 0
    with store.checked():
        if not shards.count_changes(store):  # a wrong or emptied Redis must not replace the last backup
            raise FreshrankError(f"namespace {store.namespace!r} at {store.address} holds nothing to export")
        chunks = [(shards.load(store, [as_id(u, "user") for u in users]), 1)] if users else shards.scan(store)
        for blobs, share in chunks:
            events = list(records.all_events(store, blobs, spell_keys=True))
            out.write(_encode_lines(events))
            count += len(events)
            progress("Exporting", share)
        if not users:  # last, so that it covers whoever was forgotten after their events were written
            out.write(_encode_lines(horizons.as_requests(store)))
    return count


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A private file that takes the path only once it is whole, so that a failure spares the last backup."""
    if path.exists() and not path.is_file():
        raise FreshrankError(f"{path} is not a regular file: write to - and redirect that")
    path = path.resolve()
    with naming(path), TemporaryDirectory(dir=path.parent, prefix=".freshrank-") as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)
        with gzip.open(draft, "wb", 3) if path.suffix == ".gz" else draft.open("wb") as out:
            yield out  # type: ignore[misc]
        with draft.open("rb") as written:
            os.fsync(written)
        draft.replace(path)

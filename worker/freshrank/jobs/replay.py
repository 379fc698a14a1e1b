"""`freshrank replay`: a file to Kafka, as if its events were happening now."""

from functools import partial
from pathlib import Path

from freshrank.jobs.progress import Progress
from freshrank.settings import Settings
from freshrank.sources.files import EventFile
from freshrank.sources.kafka import produce
from freshrank.sources.survey import Survey, survey, usable_events


def replay_file(settings: Settings, path: Path, progress: Progress) -> Survey:
    """Types and the rating scale are not checked here: they are the settings of whoever reads the topic."""
    file = EventFile(path)
    found = survey(file, None, partial(progress, "Checking"))
    produce(settings, usable_events(file, None, partial(progress, "Sending")))
    return found

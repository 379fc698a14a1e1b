"""`freshrank replay`: the events of files to Kafka, oldest first."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from freshrank.progress import Progress
from freshrank.settings import Settings
from freshrank.sources.files.survey import Survey
from freshrank.sources.files.timeline import read_timeline
from freshrank.sources.kafka.producer import produce


def replay_files(settings: Settings, paths: Sequence[Path], progress: Progress) -> Survey:
    """Types and the rating scale are not checked here: they are the settings of whoever reads the topic."""
    with read_timeline(paths, settings, None, progress) as timeline:
        produce(settings, timeline.events(partial(progress, "Sending")))
    return timeline.survey

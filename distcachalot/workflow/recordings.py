"""List the recordings that a command is given."""

from collections import Counter
from collections.abc import Sequence

from distcachalot.execution.progress import logger
from distcachalot.io.recordings import Deployment, find_recordings, find_unlisted_audio
from distcachalot.settings import SourceSettings
from distcachalot.workflow.messages import format_count

_MAX_SMALL_JOB_SAMPLE_COUNT = 600_000_000  # searching these takes as long as starting a cluster
_MAX_LISTED_HYDROPHONE_COUNT = 20


def list_recordings(sources: Sequence[str], source_settings: SourceSettings) -> Deployment:
    """Find the recordings, and log the hydrophones that they were assigned to."""
    deployment = find_recordings(
        sources, time_zone=source_settings.time_zone, pattern=source_settings.pattern
    )
    files = dict.fromkeys((item.hydrophone, item.path) for item in deployment.recordings)
    file_counts = Counter(hydrophone for hydrophone, _ in files)
    listing = ", ".join(
        f"{name} ({format_count(count, 'file')})"
        for name, count in file_counts.most_common(_MAX_LISTED_HYDROPHONE_COUNT)
    )
    if len(file_counts) > _MAX_LISTED_HYDROPHONE_COUNT:
        listing += f" and {len(file_counts) - _MAX_LISTED_HYDROPHONE_COUNT:,} more"
    logger.info(f"Hydrophones: {listing}.")
    _log_repeated_audio(deployment)
    for source, paths in find_unlisted_audio(sources, deployment):
        logger.warning(
            f"{source}/recordings.csv omits {len(paths):,} of the audio files, such as {paths[0]}."
        )
    return deployment


def is_small_deployment(deployment: Deployment) -> bool:
    sample_count = sum(recording.frame_count for recording in deployment.recordings)
    return sample_count < _MAX_SMALL_JOB_SAMPLE_COUNT


def _log_repeated_audio(deployment: Deployment) -> None:
    if copies := deployment.copies:
        logger.info(f"Omitted as copies: {format_count(len(copies), 'file')}, such as {copies[0]}.")
    paths = [recording.path for recording in deployment.recordings if recording.trimmed_frame_count]
    if paths:
        logger.info(
            "Searched from the end of the previous file, which they overlap: "
            f"{format_count(len(set(paths)), 'file')}, such as {paths[0]}."
        )

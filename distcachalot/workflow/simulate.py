"""The `simulate` command."""

from distcachalot.caching.locks import lock_output
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.execution.survey_writing import get_survey_output, write_survey
from distcachalot.io.paths import select_locations
from distcachalot.io.survey_inputs import plan_survey
from distcachalot.settings import ClusterSettings, SurveySettings
from distcachalot.workflow.cluster import connect_to_cluster
from distcachalot.workflow.messages import format_count

_MAX_SMALL_JOB_AUDIO_MINUTES = 10


def run_simulate(
    output_directory: str,
    settings: SurveySettings,
    track: str | None,
    sound_speed: str | None,
    cluster_settings: ClusterSettings,
    overwrite: bool,
) -> None:
    survey = plan_survey(settings, track, sound_speed)
    minutes = survey.settings.minutes
    is_small_job = minutes * settings.hydrophones < _MAX_SMALL_JOB_AUDIO_MINUTES
    with lock_output(output_directory) as path:
        output = get_survey_output(survey, path)
        if not check_overwrite(output, overwrite, select_locations(track, sound_speed)):
            with connect_to_cluster(cluster_settings, is_small_job):
                write_survey(survey, output)
    whales = format_count(len(survey.whales), "whale")
    print(f"Wrote {minutes:g} min of {whales} to {output_directory}.")

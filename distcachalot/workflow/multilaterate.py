"""The `multilaterate` command."""

from collections.abc import Sequence

from distcachalot.caching.file_output import FileOutput
from distcachalot.caching.fingerprints import compute_multilateration_fingerprint
from distcachalot.caching.locks import lock_output
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.core import schema
from distcachalot.core.array_summary import ArraySummary
from distcachalot.errors import InputError
from distcachalot.execution.progress import logger
from distcachalot.io.hydrophone_tables import read_hydrophone_positions
from distcachalot.io.profiles import read_sound_speed_profile
from distcachalot.io.table_writing import encode_table
from distcachalot.report.array_plots import plot_array_tracks
from distcachalot.report.style import render_figure
from distcachalot.settings import ClusterSettings, MultilaterationSettings, SourceSettings
from distcachalot.stages.multilaterate import multilaterate
from distcachalot.workflow.click_sources import open_click_source, open_clicks_on_cluster
from distcachalot.workflow.messages import CONSTANT_SPEED_HINT, report_faults


def run_multilaterate(
    sources: Sequence[str],
    output: str,
    sound_speed: str,
    settings: MultilaterationSettings,
    source_settings: SourceSettings,
    cluster_settings: ClusterSettings,
    overwrite: bool,
) -> int:
    hydrophone_table = source_settings.hydrophones
    if not hydrophone_table:
        raise InputError(
            "Missing required option `hydrophones`: a table of hydrophone, x, y and depth."
        )
    profile = read_sound_speed_profile(sound_speed)
    source = open_click_source(sources, source_settings, unused_variables=["echogram"])
    array, origin = read_hydrophone_positions(hydrophone_table, source.hydrophone_names)
    fingerprint = compute_multilateration_fingerprint(
        source.fingerprint, array, profile, settings, origin
    )
    with lock_output(output) as path:
        files = FileOutput.from_table(path, fingerprint, has_figure=True)
        inputs = [*source.input_paths, hydrophone_table, sound_speed]
        if not check_overwrite(files, overwrite, inputs):
            with open_clicks_on_cluster(source, path, cluster_settings) as (clicks, cache_path):
                track = multilaterate(
                    clicks, hydrophone_table, settings, sound_speed=profile, work_store=cache_path
                )
                contents = [encode_table(track), render_figure(plot_array_tracks(track))]
                details = {"summary": track.attrs["multilateration"]}
                files.write_files(contents, details | {"faults": schema.get_file_faults(clicks)})
        details = files.read_details()
    summary = ArraySummary.from_json(details["summary"])
    for line in summary.describe_clocks():
        logger.warning(line)
    print(*summary.describe_fixes(), sep="\n")
    print(f"Track: {output}. Map and depth profiles: {files.names[1]}.")
    if profile.is_constant and summary.fix_count:
        print(CONSTANT_SPEED_HINT)
    return report_faults(details["faults"])

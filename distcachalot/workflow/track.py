"""The `track` command."""

from distcachalot import figures
from distcachalot.caching.file_output import FileOutput, get_sidecar_path
from distcachalot.caching.fingerprints import compute_track_fingerprint
from distcachalot.caching.locks import lock_output
from distcachalot.caching.manifest import read_manifest_details
from distcachalot.caching.overwrite import check_distinct_paths, check_overwrite
from distcachalot.io.estimates import EstimatesSidecar, estimates_table, read_estimates
from distcachalot.io.paths import as_path, resolve_existing_path
from distcachalot.io.table_writing import encode_table
from distcachalot.report.style import render_figure
from distcachalot.settings import TrackingSettings
from distcachalot.stages.distance_table import distance_table
from distcachalot.stages.track import track
from distcachalot.workflow.messages import format_click_count, format_count


def run_track(
    source: str,
    output: str,
    distance_output: str | None,
    settings: TrackingSettings,
    overwrite: bool,
) -> None:
    sidecar_path = get_sidecar_path(resolve_existing_path(source))
    estimates, extra_columns = read_estimates(source)
    sidecar = EstimatesSidecar.from_json(read_manifest_details(sidecar_path))
    estimates = estimates.assign(sidecar.effort)
    fingerprint = compute_track_fingerprint(estimates, extra_columns, settings)
    with lock_output(output) as path:
        outputs = [FileOutput.from_table(path, fingerprint, has_figure=True)]
        if distance_output:
            outputs.append(FileOutput.from_table(as_path(distance_output), fingerprint))
        check_distinct_paths([path for files in outputs for path in files.paths])
        for files in outputs:
            check_overwrite(files, overwrite, [source, sidecar_path])
        tracked_estimates = track(estimates, settings)
        contents = [
            [
                encode_table(estimates_table(tracked_estimates), extra_columns),
                render_figure(figures.tracks(tracked_estimates, estimates)),
            ]
        ]
        if distance_output:
            contents.append([encode_table(distance_table(tracked_estimates))])
        for files, file_contents in zip(outputs, contents, strict=True):
            files.write_files(
                file_contents, EstimatesSidecar.from_estimates(tracked_estimates).to_json()
            )
    trains = format_count(int(tracked_estimates.click_train.max()), "train")
    print(
        f"{format_click_count(tracked_estimates)}, in {trains}: {output} and {outputs[0].names[1]}"
    )

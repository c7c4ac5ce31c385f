"""The `multipath` command."""

from collections.abc import Sequence

import pandas as pd
import xarray as xr

from distcachalot.caching.file_output import FileOutput
from distcachalot.caching.fingerprints import compute_multipath_fingerprint
from distcachalot.caching.locks import lock_output
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.core.pick_summary import log_pick_warnings, select_pick_attrs
from distcachalot.errors import InputError
from distcachalot.execution.multipath_ranging import check_echograms
from distcachalot.io.estimates import EstimatesSidecar, estimates_table
from distcachalot.io.profiles import read_sound_speed_profile
from distcachalot.io.sites import read_site
from distcachalot.io.table_writing import encode_table
from distcachalot.report.echograms import plot_echograms
from distcachalot.report.style import render_figure
from distcachalot.settings import (
    ClusterSettings,
    MultipathSettings,
    SourceSettings,
)
from distcachalot.stages.locate_by_multipath import locate_by_multipath
from distcachalot.workflow.click_sources import (
    StoreSource,
    open_click_source,
    open_clicks_on_cluster,
)
from distcachalot.workflow.messages import (
    CONSTANT_SPEED_HINT,
    format_click_count,
    print_pick_counts,
    report_faults,
)


def run_multipath(
    sources: Sequence[str],
    output: str,
    sound_speed: str,
    plot_trains: list[int],
    settings: MultipathSettings,
    source_settings: SourceSettings,
    cluster_settings: ClusterSettings,
    overwrite: bool,
) -> int:
    hydrophone_table = source_settings.hydrophones
    if not hydrophone_table:
        raise InputError(
            "Missing required option `hydrophones`: a table of hydrophone, depth and water_depth."
        )
    profile = read_sound_speed_profile(sound_speed)
    source = open_click_source(sources, source_settings)
    if isinstance(source, StoreSource):
        check_echograms(source.clicks)
    site = read_site(hydrophone_table, source.hydrophone_names, profile, settings)
    fingerprint = compute_multipath_fingerprint(source.fingerprint, site)
    with lock_output(output) as path:
        files = FileOutput.from_table(path, fingerprint, has_figure=True)
        inputs = [*source.input_paths, hydrophone_table, sound_speed]
        is_current = check_overwrite(files, overwrite, inputs)
        # Drawing other trains needs no `overwrite`, because the table stays the same.
        if not is_current or files.read_details().get("plot_trains") != plot_trains:
            with open_clicks_on_cluster(source, path, cluster_settings) as (
                clicks,
                cache_directory,
            ):
                estimates = locate_by_multipath(
                    clicks,
                    hydrophone_table,
                    settings,
                    sound_speed=profile,
                    work_store=cache_directory,
                )
                figure = render_figure(plot_echograms(estimates, clicks, plot_trains))
                sidecar = EstimatesSidecar.from_estimates(estimates, _summarize_fixes(estimates))
                details = (
                    sidecar.to_json() | select_pick_attrs(clicks) | {"plot_trains": plot_trains}
                )
                files.write_files([encode_table(estimates_table(estimates)), figure], details)
        details = files.read_details()
    log_pick_warnings(details)
    print_pick_counts(details)
    sidecar = EstimatesSidecar.from_json(details)
    print(sidecar.summary)
    print(f"Estimates: {output}. Check them against the echograms in {files.names[1]}.")
    if profile.is_constant:
        print(CONSTANT_SPEED_HINT)
    return report_faults(sidecar.faults)


def _summarize_fixes(estimates: xr.Dataset) -> str:
    fixes = pd.DataFrame({name: estimates[name].values for name in ("range", "depth")})
    fix_count = fixes["range"].count()
    lines = [
        f"{format_click_count(estimates)}, of which {fix_count:,} ({fix_count / len(fixes):.0%}) "
        "have a fix."
    ]
    for name, rows in fixes.groupby(estimates.hydrophone.values):
        if rows["range"].count():
            lines.append(
                f"{name}: {rows['range'].count():,} of {len(rows):,} clicks, at a median range of "
                f"{rows['range'].median():,.0f} m and depth of {rows['depth'].median():,.0f} m."
            )
        else:
            lines.append(
                f"{name}: none of {len(rows):,} clicks. A fix needs 8 clicks in a train, and two "
                "identifiable echoes."
            )
    return "\n".join(lines)

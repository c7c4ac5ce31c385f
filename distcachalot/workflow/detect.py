"""The `detect` command."""

from collections.abc import Sequence

from distcachalot.caching.locks import lock_output
from distcachalot.core.schema import get_file_faults
from distcachalot.settings import ClusterSettings, DetectionSettings, SourceSettings
from distcachalot.stages.detect import detect
from distcachalot.workflow.cluster import connect_to_cluster
from distcachalot.workflow.messages import format_click_count, print_pick_counts, report_faults
from distcachalot.workflow.recordings import is_small_deployment, list_recordings


def run_detect(
    sources: Sequence[str],
    output: str,
    source_settings: SourceSettings,
    settings: DetectionSettings,
    cluster_settings: ClusterSettings,
    overwrite: bool,
) -> int:
    deployment = list_recordings(sources, source_settings)
    with lock_output(output), connect_to_cluster(cluster_settings, is_small_deployment(deployment)):
        clicks = detect(
            deployment,
            settings,
            picks=source_settings.picks,
            hydrophones=source_settings.hydrophones,
            store=output,
            overwrite=overwrite,
        )
    print_pick_counts(clicks.attrs)
    print(f"{format_click_count(clicks)} in {output}.")
    return report_faults(get_file_faults(clicks))

"""The `patches` command."""

from distcachalot.caching.locks import lock_output
from distcachalot.settings import ClusterSettings, TrainingSettings
from distcachalot.stages.all_patches import all_patches
from distcachalot.stages.open_clicks import open_clicks
from distcachalot.workflow.cluster import connect_to_cluster

_MAX_SMALL_JOB_CLICK_COUNT = 2000


def run_patches(
    store: str,
    output: str,
    settings: TrainingSettings,
    cluster_settings: ClusterSettings,
    overwrite: bool,
) -> None:
    clicks = open_clicks(store)
    is_small_job = clicks.sizes["click"] < _MAX_SMALL_JOB_CLICK_COUNT
    with lock_output(output), connect_to_cluster(cluster_settings, is_small_job):
        patches = all_patches(clicks, settings, store=output, overwrite=overwrite)
    print(f"{patches.sizes['patch']:,} patches in {output}.")

"""The `label` command."""

from typing import Any

from distcachalot.caching.locks import lock_output
from distcachalot.io.stores import Store
from distcachalot.settings import ClusterSettings, MultipathSettings, SourceSettings
from distcachalot.stages.label import label
from distcachalot.stages.open_clicks import open_clicks
from distcachalot.workflow.click_sources import open_clicks_on_cluster, open_store_source


def run_label(
    store: str,
    track: str | None,
    multipath: bool,
    hydrophones: str,
    sound_speed: str,
    settings: MultipathSettings,
    cluster_settings: ClusterSettings,
) -> None:
    options: dict[str, Any] = {"multipath": multipath, "sound_speed": sound_speed}
    with lock_output(store) as path:
        if multipath:
            source = open_store_source([store], SourceSettings())
            with open_clicks_on_cluster(source, path, cluster_settings) as (clicks, cache_path):
                clicks = label(
                    clicks, track, hydrophones, settings, work_store=cache_path, **options
                )
        else:
            clicks = label(open_clicks(store), track, hydrophones, **options)
        Store(path).replace_labels(clicks)
    counts = clicks.attrs["labelling"]
    print(f"Labelled {counts['labelled']:,} of {clicks.sizes['click']:,} clicks", end="")
    if multipath:
        print(
            f" with the range from their echoes. {counts['uncertain']:,} more have a fix that is "
            "too uncertain. These clicks are model-labelled, and have no azimuth."
        )
    else:
        _print_track_counts(counts)


def _print_track_counts(counts: dict[str, int]) -> None:
    print(
        f", {counts['with_azimuth']:,} of them with an azimuth. {counts['outside']:,} lie outside "
        f"the track, and {counts['ambiguous']:,} could be from more than one whale."
    )
    if counts["compared_delays"]:
        print(
            f"The track agrees with {counts['agreeing_delays']:,} of {counts['compared_delays']:,} "
            "echo delays and delays between hydrophones."
        )
    else:
        print("The track is unverified: no echo delay or delay between hydrophones was measurable.")

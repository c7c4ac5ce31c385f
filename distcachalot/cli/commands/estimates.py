"""The commands that locate whales."""

from typing import Annotated

from cyclopts import Parameter

from distcachalot.cli import options
from distcachalot.cli.application import app, format_usage
from distcachalot.settings import (
    ClusterSettings,
    MultilaterationSettings,
    MultipathSettings,
    SourceSettings,
    TrackingSettings,
)


@app.command(
    name="multilaterate",
    sort_key=4,
    usage=format_usage("multilaterate SOURCES... --hydrophones FILE"),
)
def invoke_multilaterate(
    *sources: str,
    output: options.OutputOption,
    sound_speed: options.SoundSpeedOption = options.DEFAULT_SOUND_SPEED_TEXT,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    array_settings: options.MultilaterationFlags = MultilaterationSettings(),
    source_settings: options.SourceFlags = SourceSettings(),
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> int:
    """Track the whales from the arrival times of their clicks on three or more hydrophones.

    Args:
        sources: Audio files, directories or recordings tables, or else one store of clicks.
        output: CSV file to write, such as track.csv. A PNG of that name has a map and the depths.
    """
    from distcachalot.workflow.multilaterate import run_multilaterate

    return run_multilaterate(
        sources, output, sound_speed, array_settings, source_settings, cluster_settings, overwrite
    )


@app.command(name="locate", sort_key=9, usage=format_usage("locate RUN SOURCES..."))
def invoke_locate(
    run: str,
    /,
    *sources: str,
    output: options.OutputOption,
    sound_speed: options.SoundSpeedOption = options.DEFAULT_SOUND_SPEED_TEXT,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    multipath_settings: options.MultipathFlags = MultipathSettings(),
    source_settings: options.SourceFlags = SourceSettings(),
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> int:
    """Estimate range, depth and azimuth for every click, with 90% intervals and flags.

    With depth and water_depth in a --hydrophones table, the model's estimate from the waveform is
    joined with the echoes. Without one, there is no depth, and the intervals are wider.

    Args:
        run: Directory that train wrote, or its model.zarr.
        sources: Audio files, directories or recordings tables, or else one store of clicks.
        output: CSV file to write, such as estimates.csv.
    """
    from distcachalot.workflow.locate import run_locate

    return run_locate(
        run,
        sources,
        output,
        sound_speed,
        multipath_settings,
        source_settings,
        cluster_settings,
        overwrite,
    )


@app.command(
    name="multipath", sort_key=10, usage=format_usage("multipath SOURCES... --hydrophones FILE")
)
def invoke_multipath(
    *sources: str,
    output: options.OutputOption,
    sound_speed: options.SoundSpeedOption = options.DEFAULT_SOUND_SPEED_TEXT,
    plot_trains: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    multipath_settings: options.MultipathFlags = MultipathSettings(),
    source_settings: options.SourceFlags = SourceSettings(),
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> int:
    """Estimate range and depth from each click train's surface and seabed echoes, with no model.

    Args:
        sources: Audio files, directories or recordings tables, or else one store of clicks.
        output: CSV file to write, such as estimates.csv. A PNG of that name shows the echograms.
        plot_trains: Values of multipath_train to draw. By default the four with the most fixes.
    """
    from distcachalot.workflow.multipath import run_multipath

    trains = plot_trains or []
    return run_multipath(
        sources,
        output,
        sound_speed,
        trains,
        multipath_settings,
        source_settings,
        cluster_settings,
        overwrite,
    )


@app.command(name="track", sort_key=11)
def invoke_track(
    estimates: str,
    /,
    *,
    output: options.OutputOption,
    distance_table: str | None = None,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    tracking_settings: options.TrackingFlags = TrackingSettings(),
) -> None:
    """Group clicks into trains, smooth their estimates with a particle filter, and draw the tracks.

    Args:
        estimates: CSV file that locate or multipath wrote.
        output: CSV file to write, such as tracked.csv. A PNG of that name shows the tracks.
        distance_table: CSV file to write with the horizontal ranges and the effort, for R's
            Distance package.
    """
    from distcachalot.workflow.track import run_track

    run_track(estimates, output, distance_table, tracking_settings, overwrite)

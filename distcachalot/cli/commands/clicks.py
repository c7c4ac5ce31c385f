"""The commands that create, label and describe clicks."""

from typing import Annotated, Literal

from cyclopts import Parameter

from distcachalot.cli import options
from distcachalot.cli.application import app, format_usage
from distcachalot.settings import (
    PAPER_PATCH_SETTINGS,
    ClusterSettings,
    DetectionSettings,
    MultipathSettings,
    SourceSettings,
    SurveySettings,
    TrainingSettings,
)


@app.command(name="simulate", sort_key=1)
def invoke_simulate(
    directory: str,
    /,
    *,
    track: str | None = None,
    sound_speed: str | None = None,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    survey_settings: options.SurveyFlags = SurveySettings(),
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> None:
    """Write a simulated survey: WAV files, tables of hydrophones and tracks, and the true clicks.

    Args:
        directory: Output directory.
        track: Table with the columns time, x, y, depth, [whale], to replay instead of simulating
            dives. The first hydrophone is at x = y = 0. The track sets the number of whales and
            the default duration.
        sound_speed: Speed in m/s, or a file with a profile. By default a subtropical profile.
    """
    from distcachalot.workflow.simulate import run_simulate

    run_simulate(directory, survey_settings, track, sound_speed, cluster_settings, overwrite)


@app.command(name="detect", sort_key=2, usage=format_usage("detect SOURCES..."))
def invoke_detect(
    *sources: str,
    output: options.OutputOption,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    source_settings: options.SourceFlags = SourceSettings(),
    detection_settings: options.DetectionFlags = DetectionSettings(),
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> int:
    """Detect the clicks in recordings, or extract picked ones, and store them.

    Args:
        sources: WAV or FLAC files, directories of them, or tables with the columns file,
            hydrophone, [start], [channel].
        output: Store to write, such as clicks.zarr.
    """
    from distcachalot.workflow.detect import run_detect

    return run_detect(
        sources, output, source_settings, detection_settings, cluster_settings, overwrite
    )


@app.command(name="import", sort_key=3)
def invoke_import(
    file: str,
    /,
    *,
    output: options.OutputOption,
    variable: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    sample_rate: float | None = None,
    onset_sample: int | None = None,
    clicks_in: Literal["rows", "columns"] | None = None,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
) -> None:
    """Store clicks that are already extracted, from a NumPy .npz or a MATLAB .mat file.

    Args:
        file: File with waveform, sample_rate and any of hydrophone, time, range, azimuth, bearing,
            whale and group.
        output: Store to write, such as clicks.zarr.
        variable: Names of the variables in the file, such as waveform=MSN range=data.dist.
        sample_rate: Sample rate in Hz, if the file does not give it.
        onset_sample: Index of each click's onset, from 0. Applying a model to audio requires it.
        clicks_in: Orientation of the waveforms. By default rows, unless the labels imply columns.
    """
    from distcachalot.workflow.import_clicks import run_import

    assignments = [assignment.partition("=") for assignment in variable or ()]
    run_import(
        file,
        output,
        overwrite,
        variables={name: name_in_file for name, _, name_in_file in assignments},
        sample_rate=sample_rate,
        onset_sample=onset_sample,
        clicks_in=clicks_in,
    )


@app.command(name="label", sort_key=5)
def invoke_label(
    clicks: str,
    /,
    *,
    track: str | None = None,
    multipath: Annotated[bool, Parameter(show_default=False)] = False,
    hydrophones: str,
    sound_speed: options.SoundSpeedOption = options.DEFAULT_SOUND_SPEED_TEXT,
    verbose: options.VerboseFlag = False,
    multipath_settings: options.MultipathFlags = MultipathSettings(),
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> None:
    """Replace the labels of stored clicks with those from a track, or from their own echoes.

    Args:
        clicks: Store from detect or import.
        track: Table with the columns time (of emission), x, y, depth, [whale], in metres with depth
            positive downwards. Both tables can have latitude and longitude instead of x and y.
        multipath: Label with the confident multipath fixes, instead of from a track.
        hydrophones: Table with the columns hydrophone, x, y, depth, [sensitivity_db],
            [clock_offset_s]. With --multipath it needs water_depth, and no x and y.
    """
    from distcachalot.workflow.label import run_label

    run_label(
        clicks, track, multipath, hydrophones, sound_speed, multipath_settings, cluster_settings
    )


@app.command(name="info", sort_key=12)
def invoke_info(
    path: str,
    /,
    *,
    plot: str | None = None,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    source_settings: options.SourceFlags = SourceSettings(),
) -> int:
    """Describe a store, a run or a directory of recordings.

    Args:
        path: Store, run directory, audio file, directory of recordings or recordings table.
        plot: PNG, PDF or SVG file in which to draw the detections, for visual inspection.
    """
    from distcachalot.workflow.info import run_info

    return run_info(path, source_settings, plot, overwrite)


@app.command(name="patches", sort_key=13)
def invoke_patches(
    clicks: str,
    /,
    *,
    output: options.OutputOption,
    patch_length: int = PAPER_PATCH_SETTINGS["patch_length"],
    patches_per_click: int = PAPER_PATCH_SETTINGS["patches_per_click"],
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> None:
    """Report the size of all patches of all clicks, and store them. Training does not need this.

    Args:
        clicks: Store from detect or import.
        output: Store to write, such as patches.zarr.
        patch_length: Number of samples in a patch.
        patches_per_click: Requested number of patches per click, which sets their stride.
    """
    from distcachalot.workflow.patches import run_patches

    settings = TrainingSettings(patch_length=patch_length, patches_per_click=patches_per_click)
    run_patches(clicks, output, settings, cluster_settings, overwrite)

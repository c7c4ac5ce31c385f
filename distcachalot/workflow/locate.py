"""The `locate` command."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from distcachalot.caching.file_output import FileOutput
from distcachalot.caching.fingerprints import compute_locate_fingerprint
from distcachalot.caching.locks import lock_output
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.run_directory import RunDirectory
from distcachalot.core import schema
from distcachalot.core.estimates import CONFLICT_FLAG
from distcachalot.core.pick_summary import log_pick_warnings, select_pick_attrs
from distcachalot.errors import InputError
from distcachalot.execution.narrowband_files import find_narrowband_files
from distcachalot.execution.progress import logger
from distcachalot.io.estimates import EstimatesSidecar, estimates_table
from distcachalot.io.migrations import migrate_model
from distcachalot.io.sites import read_optional_site
from distcachalot.io.stores import Store
from distcachalot.io.table_writing import encode_table
from distcachalot.model import TrainedModel
from distcachalot.regression.splits import GROUPING_DESCRIPTIONS
from distcachalot.settings import (
    ECHO_CUES,
    ClusterSettings,
    DetectionSettings,
    MultipathSettings,
    SourceSettings,
)
from distcachalot.stages.locate import locate
from distcachalot.stages.open_model import open_model
from distcachalot.workflow.click_sources import (
    AudioSource,
    StoreSource,
    has_store,
    open_audio_source,
    open_clicks_on_cluster,
    open_store_source,
)
from distcachalot.workflow.messages import (
    NO_SITE_HINT,
    format_basis_summary,
    format_flag_summary,
    print_pick_counts,
    report_faults,
)
from distcachalot.workflow.recordings import list_recordings

_MAX_UNUSUAL_FRACTION = 0.5
_MAX_CONFLICT_FRACTION = 0.2  # of the multipath fixes


def run_locate(
    run: str,
    sources: Sequence[str],
    output: str,
    sound_speed: str,
    settings: MultipathSettings,
    source_settings: SourceSettings,
    cluster_settings: ClusterSettings,
    overwrite: bool,
) -> int:
    if sources and _is_model(sources[0]) and not _is_model(run):
        raise InputError(f"The model must be the first argument: locate {sources[0]} {run}.")
    model = open_model(run)
    source = _open_source(model, sources, source_settings)
    hydrophones = source_settings.hydrophones
    site = read_optional_site(hydrophones, source.hydrophone_names, sound_speed, settings)
    fingerprint = compute_locate_fingerprint(source.fingerprint, model, site)
    with lock_output(output) as path:
        table = FileOutput.from_table(path, fingerprint)
        inputs = [*source.input_paths, *filter(None, [hydrophones, sound_speed])]
        if not check_overwrite(table, overwrite, inputs):
            with open_clicks_on_cluster(source, path, cluster_settings) as (clicks, cache_path):
                estimates = locate(
                    model,
                    clicks,
                    hydrophones,
                    settings,
                    sound_speed=sound_speed,
                    work_store=cache_path,
                )
                _warn_if_unusual(estimates)
                _warn_if_conflicting(estimates)
                summary = format_flag_summary(estimates) + format_basis_summary(estimates)
                sidecar = EstimatesSidecar.from_estimates(estimates, summary)
                details = sidecar.to_json() | select_pick_attrs(clicks)
                table.write_files([encode_table(estimates_table(estimates))], details)
        details = table.read_details()
    log_pick_warnings(details)
    print_pick_counts(details)
    sidecar = EstimatesSidecar.from_json(details)
    print(f"{sidecar.summary} Estimates: {output}")
    if not site and not set(ECHO_CUES).isdisjoint(model.attrs["settings"]["cues"]):
        print(NO_SITE_HINT)
    if (grouping := model.attrs["grouping"]) not in ("whale", "group"):
        print(GROUPING_DESCRIPTIONS[grouping])
    return report_faults(sidecar.faults)


def _is_model(location: str) -> bool:
    store = Store.from_location(location)
    if metadata := store.read_metadata():
        return metadata.kind == schema.MODEL.kind
    return RunDirectory(store.path).has_store(schema.MODEL)


def _open_source(
    model: xr.Dataset, sources: Sequence[str], source_settings: SourceSettings
) -> StoreSource | AudioSource:
    """Open a store, or prepare to detect clicks as those of the model's training data were."""
    if has_store(sources):
        return open_store_source(sources, source_settings)
    trained_model = TrainedModel.from_dataset(migrate_model(model))
    provenance = trained_model.provenance
    if provenance.click_format.onset_sample is None:
        raise InputError(
            f"{schema.get_source_name(model)} was trained on imported clicks whose onset is "
            "unknown, so matching clicks cannot be extracted from audio. Import them with "
            "`onset_sample`, or give locate a store of clicks in the same format."
        )
    settings = DetectionSettings.from_overrides(
        provenance.detection, **provenance.click_format.to_attrs()
    )
    deployment = list_recordings(sources, source_settings)
    bandwidths = {
        str(recording.path): recording.header.sample_rate / 2 for recording in deployment.recordings
    }
    return open_audio_source(
        deployment,
        source_settings,
        settings,
        unused_variables=[] if source_settings.hydrophones else ["echogram"],
        unsuitable_files=find_narrowband_files(trained_model, bandwidths),
    )


def _warn_if_unusual(estimates: xr.Dataset) -> None:
    unusual_fraction = np.mean(["unusual" in flags for flags in estimates["flags"].values])
    if unusual_fraction > _MAX_UNUSUAL_FRACTION:
        exception = ", except ranges and depths whose basis is multipath" * ("basis" in estimates)
        logger.warning(
            f"{unusual_fraction:.0%} of the clicks are unlike those that the model was trained on. "
            f"Do not trust these estimates{exception}."
        )


def _warn_if_conflicting(estimates: xr.Dataset) -> None:
    conflict_count = sum(CONFLICT_FLAG in flags for flags in estimates["flags"].values)
    fix_count = int((estimates.basis == "multipath").sum()) if conflict_count else 0
    if conflict_count > _MAX_CONFLICT_FRACTION * fix_count:
        logger.warning(
            f"{conflict_count / fix_count:.0%} of the ranges from echoes contradict the model. "
            "Either depth or water_depth in `hydrophones` is wrong, or the model does not suit "
            "these recordings."
        )

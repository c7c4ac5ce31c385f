"""The inputs of one detection, and the steps from them to a dataset of clicks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr
from upath import UPath

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.caching.fingerprints import compute_detection_fingerprint
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.store_output import StoreOutput
from distcachalot.core import schema
from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.core.pick_summary import describe_omissions
from distcachalot.detection.direct_clicks import DetectedClicks, find_direct_clicks
from distcachalot.detection.extraction import ExtractionWindow
from distcachalot.errors import InputError
from distcachalot.execution.click_chunks import write_lazy_dataset
from distcachalot.execution.click_extraction import build_click_arrays
from distcachalot.execution.impulse_search import search_impulses
from distcachalot.execution.pick_matching import PickMatcher
from distcachalot.io.audio import ContiguousSegment
from distcachalot.io.hydrophone_tables import read_calibration
from distcachalot.io.paths import Location, get_hidden_sibling, remove_path, select_locations
from distcachalot.io.picks import read_picks
from distcachalot.io.recordings import Deployment, SegmentSpans
from distcachalot.io.tables import TableSource
from distcachalot.settings import DetectionSettings

_MIN_SAMPLE_RATE_HZ = 2000
_MIN_BAND_RATIO = 1.25  # of the Nyquist frequency to the lower edge of the band
_MAX_LISTED_FAULT_COUNT = 5


@dataclass(frozen=True)
class DetectionRun:
    deployment: Deployment
    settings: DetectionSettings
    hydrophones: HydrophoneArray  # in order of name
    pick_matcher: PickMatcher | None
    table_paths: tuple[Location, ...]  # the picks and hydrophone tables that were read

    @classmethod
    def from_inputs(
        cls,
        deployment: Deployment,
        settings: DetectionSettings,
        picks: Location | Sequence[Location] | None,
        hydrophone_table: TableSource | None,
        unsuitable_files: dict[str, str] | None = None,
    ) -> Self:
        """Read the tables. No audio is read. `unsuitable_files` has more faults, by file."""
        faults = _find_low_sample_rate_files(deployment, settings, has_picks=bool(picks))
        complete_deployment = deployment  # Raven's begin times count the excluded files too
        deployment = deployment.exclude_files(faults | (unsuitable_files or {}))
        names = sorted({recording.hydrophone for recording in deployment.recordings})
        hydrophones = read_calibration(hydrophone_table, np.array(names, object))
        pick_matcher, table_paths = None, select_locations(hydrophone_table)
        if picks:
            matched_picks = read_picks(picks, complete_deployment)
            pick_matcher = PickMatcher(matched_picks, complete_deployment.recordings)
            deployment = deployment.exclude_files(matched_picks.faults)
            table_paths += matched_picks.paths
        return cls(deployment, settings, hydrophones, pick_matcher, tuple(table_paths))

    @cached_property
    def fingerprint(self) -> str:
        picks = self.pick_matcher.picks.table if self.pick_matcher else None
        return compute_detection_fingerprint(
            self.deployment, self.settings, self.hydrophones, picks
        )

    @property
    def input_paths(self) -> list[Location]:
        return [*self.deployment.list_input_paths(), *self.table_paths]

    def update_store(self, path: UPath, overwrite: bool) -> xr.Dataset:
        """Detect the clicks unless the store at `path` is up to date, and return it."""
        output = StoreOutput(path, schema.CLICKS, self.fingerprint)
        cache = ArrayCache(get_hidden_sibling(path, "impulses"))
        if not check_overwrite(output, overwrite, self.input_paths):
            write_lazy_dataset(self.detect_clicks(cache), output, "Extracting clicks")
        remove_path(cache.directory)
        output.remove_staged_data()
        return output.open_dataset()

    def detect_clicks(self, cache: ArrayCache | None = None) -> xr.Dataset:
        """Search the audio, and return clicks whose waveforms are extracted lazily."""
        block_filter = self.pick_matcher.has_picks_near if self.pick_matcher else None
        deployment, impulses = search_impulses(self.deployment, self.settings, cache, block_filter)
        segments = deployment.build_segments()
        try:
            if self.pick_matcher:
                return self._extract_picks(self.pick_matcher, deployment, segments, impulses)
            detections = list(map(self._select_direct_clicks, segments, impulses))
            if not any(len(clicks.onsets) for clicks in detections):
                raise InputError(_describe_empty_result(deployment, self.settings))
        except InputError:
            if cache:
                remove_path(cache.directory)
            raise
        return self._build_dataset(deployment, segments, detections)

    def _extract_picks(
        self,
        matcher: PickMatcher,
        deployment: Deployment,
        segments: list[ContiguousSegment],
        impulses: list[np.ndarray],
    ) -> xr.Dataset:
        detections, whales, summary = matcher.match_impulses(segments, impulses, self.settings)
        if not summary.matched:
            causes = describe_omissions(summary.omitted, summary.unknown_names)
            raise InputError(f"No pick in {matcher.picks.source_name} gives a click: {causes}.")
        rows = np.concatenate([clicks.pick_indices for clicks in detections])
        variables = schema.build_variables(
            pick=matcher.picks.table["pick"].to_numpy(object)[rows],
            picked_whale=whales[rows],
            has_impulse=np.concatenate([clicks.has_impulse for clicks in detections]),
        )
        dataset = self._build_dataset(deployment, segments, detections)
        return dataset.assign(variables).assign_attrs(picks=summary.to_json())

    def _select_direct_clicks(
        self, segment: ContiguousSegment, impulses: np.ndarray
    ) -> DetectedClicks:
        """Return the direct clicks whose windows lie within `segment`."""
        clicks = find_direct_clicks(impulses, segment.sample_rate)
        window = ExtractionWindow.from_settings(segment.sample_rate, self.settings)
        return clicks.select_rows(window.is_within_audio(clicks.onsets, segment.stop_sample))

    def _build_dataset(
        self,
        deployment: Deployment,
        segments: list[ContiguousSegment],
        detections: list[DetectedClicks],
    ) -> xr.Dataset:
        tables = list(map(self._build_columns, segments, detections))
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        onsets = [clicks.onsets for clicks in detections]
        segment_indices = np.repeat(np.arange(len(segments)), list(map(len, onsets)))
        names, starts, ends = SegmentSpans.from_segments(segments)
        hydrophones = self.hydrophones.select_rows(np.searchsorted(self.hydrophones.names, names))
        offset_seconds = np.nan_to_num(hydrophones.clock_offsets)
        offsets = (offset_seconds * 1e9).round().astype("m8[ns]")
        columns["time"] += offsets[segment_indices]
        settings = self.settings
        attrs = {
            "sample_rate": settings.sample_rate,
            "onset_sample": settings.onset_sample,
            "detection": settings.to_json(),
        }
        return schema.CLICKS.build_dataset(
            attrs,
            **build_click_arrays(segments, segment_indices, np.concatenate(onsets), settings),
            **columns,
            sensitivity=hydrophones.sensitivities[segment_indices],
            clock_offset=offset_seconds[segment_indices],
            searched_hydrophone=names,
            searched_start=starts + offsets,
            searched_end=ends + offsets,
            faulty_file=list(deployment.faults),
            fault_cause=list(deployment.faults.values()),
        )

    def _build_columns(
        self, segment: ContiguousSegment, clicks: DetectedClicks
    ) -> dict[str, np.ndarray]:
        """Return the per-click variables of one segment, with times on the recorder's clock."""
        recordings, click_count = segment.recordings, len(clicks.onsets)
        recording_indices = np.searchsorted(segment.first_samples, clicks.onsets, "right") - 1
        offsets = clicks.onsets - np.array(segment.first_samples)[recording_indices]
        first_frames = np.array([recording.first_frame for recording in recordings])[
            recording_indices
        ]
        starts = np.array([recording.start for recording in recordings])[recording_indices]
        # Whole seconds are converted separately, or a long file's nanoseconds would overflow.
        seconds, samples = np.divmod(offsets, segment.sample_rate)
        nanoseconds = starts + seconds * 10**9 + samples * 10**9 // segment.sample_rate
        paths = np.array([str(recording.path) for recording in recordings], object)
        channels = np.array([recording.channel for recording in recordings], np.int16)
        bandwidth = min(segment.sample_rate, self.settings.sample_rate) / 2
        return {
            "echo_delay": clicks.echo_delays,
            "echo_strength": clicks.echo_strengths,
            "hydrophone": np.full(click_count, recordings[0].hydrophone, object),
            "time": nanoseconds.view("M8[ns]"),
            "file": paths[recording_indices],
            "channel": channels[recording_indices],
            "position": first_frames + offsets,
            "bandwidth": np.full(click_count, bandwidth, np.float32),
        }


def _find_low_sample_rate_files(
    deployment: Deployment, settings: DetectionSettings, has_picks: bool
) -> dict[str, str]:
    """Return the cause of the fault, by file."""
    min_rate: float = _MIN_SAMPLE_RATE_HZ
    if not has_picks:
        min_rate = max(2 * _MIN_BAND_RATIO * settings.low_hz, min_rate)
    return {
        str(recording.path): (
            f"its sample rate of {recording.header.sample_rate} Hz is too low for clicks above "
            f"{settings.low_hz:g} Hz"
        )
        for recording in deployment.recordings
        if recording.header.sample_rate < min_rate
    }


def _describe_empty_result(deployment: Deployment, settings: DetectionSettings) -> str:
    seconds = sum(recording.end - recording.start for recording in deployment.recordings) / 1e9
    paths = {recording.path for recording in deployment.recordings}
    source = next(iter(paths)) if len(paths) == 1 else f"{len(paths)} files"
    faults = list(deployment.faults.items())[:_MAX_LISTED_FAULT_COUNT]
    return (
        f"No clicks were found in {source} ({seconds:,.6g} s of audio) between {settings.low_hz:g} "
        f"and {settings.high_hz:g} Hz. To detect fainter ones, lower `threshold_db`."
    ) + "".join(f" {file}: {cause}." for file, cause in faults)

"""Label clicks from a known track."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.core.track import MAX_FIX_GAP_SECONDS
from distcachalot.core.training_site import MULTILATERATION_SOURCE, TRACK_SOURCE
from distcachalot.errors import InputError, format_names
from distcachalot.execution.progress import logger
from distcachalot.io.track_tables import TrackTable
from distcachalot.localization.delay_measurements import Arrivals, measure_delays
from distcachalot.localization.delay_residuals import SurveyGeometry
from distcachalot.localization.foreign_clicks import find_foreign_clicks
from distcachalot.localization.labelling import NO_TRACK, TrackLabels, compute_track_labels
from distcachalot.localization.multilateration import create_calibration
from distcachalot.localization.track_cleaning import WhaleTrack
from distcachalot.localization.track_smoothing import smooth_track
from distcachalot.localization.track_verification import Verification, verify_track
from distcachalot.localization.whale_assignment import REJECTED, UNDECIDED, assign_whales
from distcachalot.propagation.profile import SoundSpeedProfile
from distcachalot.propagation.straight_rays import StraightRayModel
from distcachalot.propagation.travel_times import TravelTimeTable

_MAX_RANGE_METRES = 100_000  # no click is detectable this far away
_MIN_EXPECTED_AGREEING_FRACTION = 0.9
_MAX_CONTRADICTED_FRACTION = 0.85


def compute_labels_from_track(
    clicks: xr.Dataset,
    track_table: TrackTable,
    hydrophones: HydrophoneArray,
    profile: SoundSpeedProfile,
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the variables of the labels, and their counts."""
    tracks = [WhaleTrack(whale, smooth_track(fixes)) for whale, fixes in track_table.tracks]
    arrivals = Arrivals.from_clicks(clicks, hydrophones, tracks[0].track.time_origin)
    picked_names = schema.get_click_values(clicks, "picked_whale", "").astype(object)
    # Picks cannot know generated names, so they then select no track.
    picked_whales = np.where(track_table.has_generated_names, "", picked_names)
    _check_picked_whales(picked_whales, tracks, track_table.name)
    compute_labels = partial(
        compute_track_labels,
        arrivals.times,
        hydrophones.positions[arrivals.hydrophone_indices],
        picked_whales,
        tracks,
        TravelTimeTable(profile, hydrophones.depths),
    )
    labels = compute_labels()
    geometry = SurveyGeometry(
        [fixes for _, fixes in tracks], hydrophones, StraightRayModel(profile)
    )
    assignments = np.full(len(picked_whales), UNDECIDED)
    if (is_ambiguous := labels.candidate_counts > 1).any():
        calibration = create_calibration(hydrophones, profile)
        assignments = assign_whales(arrivals, is_ambiguous, geometry.tracks, calibration)
        assignments[picked_whales != ""] = UNDECIDED
        labels = compute_labels(assignments)
    _check_labels(labels, clicks.time.values, tracks, track_table.name)

    is_candidate = pd.Series(picked_whales).isin(["", *dict(tracks)]).to_numpy()
    verification, is_contradicted = _verify_labels(
        labels, geometry, arrivals, is_candidate, assignments, track_table.name
    )
    labels = labels.remove_labels(is_contradicted)
    _log_verification(verification, is_contradicted, track_table.name)

    source = MULTILATERATION_SOURCE if track_table.has_generated_names else TRACK_SOURCE
    is_labelled = labels.track_indices != NO_TRACK
    whales = np.array([*(whale for whale, _ in tracks), ""], object)[labels.track_indices]
    bouts = np.full(len(whales), "", object)
    if track_table.has_generated_names:
        is_picked = is_labelled & (picked_names != "")
        is_generated = is_labelled & ~is_picked
        # The names are unique among all stores, so that these can be combined.
        bouts[is_generated] = whales[is_generated] + f" {tracks[0].track.time_origin}"
        whales[is_picked] = picked_names[is_picked]
    variables = labels.targets | {
        "whale": whales,
        "bout": bouts,
        "label_source": np.where(is_labelled, source, ""),
    }
    counts = {
        "outside": int((labels.candidate_counts == 0).sum()),
        "labelled": int(is_labelled.sum()),
        "ambiguous": int((labels.candidate_counts > 1).sum()),
        "contradicted": int(is_contradicted.sum()),
        "with_azimuth": int(np.isfinite(labels.targets["azimuth"]).sum()),
        "omitted_fixes": track_table.omitted_count,
        "compared_delays": len(verification.is_agreeing),
        "agreeing_delays": int(verification.is_agreeing.sum()),
    }
    return variables, counts


def _verify_labels(
    labels: TrackLabels,
    geometry: SurveyGeometry,
    arrivals: Arrivals,
    is_candidate: np.ndarray,
    assignments: np.ndarray,
    track_name: str,
) -> tuple[Verification, np.ndarray]:
    """Compare the track with the candidate clicks, and find the labels that they contradict."""
    # Unlabelled clicks count too, because a wrong position also makes a click miss the track.
    is_foreign = find_foreign_clicks(geometry, arrivals)
    is_foreign = np.where(assignments == UNDECIDED, is_foreign, assignments == REJECTED)
    tracked_arrivals = arrivals.select_rows(is_candidate & ~is_foreign)
    measurements = measure_delays(tracked_arrivals, geometry.hydrophones.positions)
    verification = verify_track(geometry, measurements, track_name)
    is_labelled = labels.track_indices != NO_TRACK
    is_contradicted = verification.is_contradicted(arrivals.times, labels.track_indices)
    is_contradicted = (is_contradicted & (assignments == UNDECIDED) | is_foreign) & is_labelled
    if is_contradicted.sum() > _MAX_CONTRADICTED_FRACTION * is_labelled.sum():
        raise InputError(
            f"{track_name} contradicts the echoes of nearly all clicks within it. Check its "
            "origin, units and clock, and that the clicks are from the tracked whales."
        )
    return verification, is_contradicted


def _log_verification(
    verification: Verification, is_contradicted: np.ndarray, track_name: str
) -> None:
    for hydrophone, reference, seconds in verification.clock_offsets:
        logger.warning(
            f"The clock of {hydrophone!r} appears to be {abs(seconds):.2f} s "
            f"{'ahead of' if seconds > 0 else 'behind'} that of {reference!r}. Their echoes agree "
            "with the track, so the labels are valid."
        )
    is_agreeing = verification.is_agreeing
    if is_agreeing.sum() < _MIN_EXPECTED_AGREEING_FRACTION * len(is_agreeing):
        logger.warning(
            f"{(~is_agreeing).sum():,} of {len(is_agreeing):,} measured delays differ from those "
            f"that {track_name} predicts. Check its positions and those of the hydrophones."
        )
    if is_contradicted.any():
        logger.warning(
            f"{is_contradicted.sum():,} clicks are not labelled, because the delays around them "
            f"contradict {track_name}. The track is wrong there, or they are from another whale."
        )


def _check_picked_whales(
    picked_whales: np.ndarray, tracks: Sequence[WhaleTrack], track_name: str
) -> None:
    picked_names = pd.unique(picked_whales)
    tracked_names = dict(tracks)
    if {"", *tracked_names}.isdisjoint(picked_names):
        raise InputError(
            f"The picks name the whales {format_names(picked_names)}, but {track_name} has "
            f"{format_names(tracked_names)}. Use the same names in the column 'whale' of both."
        )


def _check_labels(
    labels: TrackLabels, click_times: np.ndarray, tracks: Sequence[WhaleTrack], track_name: str
) -> None:
    if not labels.candidate_counts.any():
        track_start = pd.Timestamp(tracks[0].track.time_origin)
        track_end = track_start + pd.Timedelta(seconds=max(track.times[-1] for _, track in tracks))
        click_span = _format_span(pd.Timestamp(click_times.min()), pd.Timestamp(click_times.max()))
        raise InputError(
            f"No click falls within {track_name}: the clicks span {click_span} and the track spans "
            f"{_format_span(track_start, track_end)}. Check that both use the same clock and time "
            f"zone, and that the track has a fix at least every {MAX_FIX_GAP_SECONDS:g} s."
        )
    if (labels.candidate_counts != 1).all():
        raise InputError(
            f"Every click within {track_name} could be from two whales, and no arrival times "
            "tell which. Check the tracks, or detect with `picks` that name the whale."
        )
    max_range = np.nanmax(labels.targets["range"])
    if max_range > _MAX_RANGE_METRES:
        raise InputError(
            f"{track_name} puts a whale {max_range / 1000:,.0f} km from a hydrophone. Check that "
            "the track and the hydrophones have the same origin and are in metres."
        )


def _format_span(start: pd.Timestamp, end: pd.Timestamp) -> str:
    return f"{start:%Y-%m-%d %H:%M:%S} to {end:%Y-%m-%d %H:%M:%S}"

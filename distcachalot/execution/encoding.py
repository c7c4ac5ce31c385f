"""Lazy features of clicks, with one task per chunk."""

import dask.array as da
import numpy as np
import xarray as xr

from distcachalot.core.click_format import ClickFormat
from distcachalot.core.schema import check_not_empty, get_source_name
from distcachalot.core.waveforms import check_finite_waveforms
from distcachalot.execution.click_chunks import map_waveforms
from distcachalot.execution.graph import fetch_array
from distcachalot.features.cues import CUE_COUNT, compute_click_cues
from distcachalot.features.encoder import Encoder, encode_waveforms
from distcachalot.features.signatures import SIGNATURE_LENGTH, compute_signatures
from distcachalot.features.spectrum import SPECTRUM_BIN_COUNT, compute_pulse_spectra


def build_feature_arrays(clicks: xr.Dataset, encoder: Encoder) -> dict[str, da.Array]:
    """Return the variables `features`, `cues` and `spectrum`."""
    codes = map_waveforms("encode", clicks, encoder.feature_count, encode_waveforms, encoder)
    return {"features": codes} | build_cue_arrays(clicks)


def build_cue_arrays(clicks: xr.Dataset) -> dict[str, da.Array]:
    """Return the variables `cues` and `spectrum`, which need no dictionary."""
    click_format = ClickFormat.from_dataset(clicks)
    return {
        "cues": map_waveforms("cues", clicks, CUE_COUNT, compute_click_cues, click_format),
        "spectrum": map_waveforms("spectrum", clicks, SPECTRUM_BIN_COUNT, compute_pulse_spectra),
    }


def build_signature_array(clicks: xr.Dataset) -> da.Array:
    return map_waveforms("signature", clicks, SIGNATURE_LENGTH, compute_signatures)


def fetch_signatures(dataset: xr.Dataset) -> np.ndarray:
    """Return the variable `signature`, or compute it where the waveforms are stored."""
    check_not_empty(dataset)
    signatures = (
        dataset.signature.data if "signature" in dataset else build_signature_array(dataset)
    )
    if isinstance(signatures, da.Array):
        signatures = fetch_array(signatures)
    check_finite_waveforms(signatures, get_source_name(dataset))
    return signatures

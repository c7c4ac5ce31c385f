"""Clicks that occur several times: how they are recognized, and which labels they keep."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from distcachalot.core.names import encode_names
from distcachalot.core.targets import LABEL_TARGETS, TARGETS
from distcachalot.errors import InputError
from distcachalot.features.signatures import SILENT_DIGEST, get_band_levels, get_digests
from distcachalot.regression.linkage import merge_ids

_MAX_ONSET_SHIFT_SECONDS = 0.015  # half of the shortest interval between detected clicks
# Cuts of the same audio mostly differ by less than 0.1 dB, and distinct clicks by over 1 dB.
_LEVEL_TOLERANCE_DB = 0.15
_INDEXED_BAND_STRIDE = 4  # a k-d tree is slow with all bands
# Another sound speed or a slightly different clock changes a label by less than this.
_LENGTH_TOLERANCE_FRACTION = 0.05
_ANGLE_TOLERANCE_DEGREES = 20.0


def identify_clicks(
    columns: pd.DataFrame, signatures: np.ndarray, sample_rate: float
) -> np.ndarray:
    """Return an ID for each row, which only the copies of one click share.

    Copies have equal samples, or were cut from the same audio at almost the same position. Names,
    paths and times are no evidence: unrelated surveys share them, and copies need not.
    """
    digests = get_digests(signatures)
    has_signal = digests != SILENT_DIGEST
    ids = np.where(has_signal, pd.factorize(digests)[0], len(digests) + np.arange(len(digests)))
    if not {"channel", "position"} <= set(columns):  # the position of an imported click is its row
        return ids
    is_detected = (columns.channel > 0) & (columns.position >= 0)
    rows = np.flatnonzero(has_signal & is_detected)
    rows = rows[np.unique(ids[rows], return_index=True)[1]]
    levels = get_band_levels(signatures)[rows] / _LEVEL_TOLERANCE_DB
    positions = columns.position.to_numpy()[rows] / (_MAX_ONSET_SHIFT_SECONDS * sample_rate)
    tree = KDTree(np.column_stack([positions, levels[:, ::_INDEXED_BAND_STRIDE]]))
    pairs = tree.query_pairs(1, p=np.inf, output_type="ndarray")
    # The same audio would have equal samples at an equal position.
    pairs = pairs[positions[pairs[:, 0]] != positions[pairs[:, 1]]]
    pairs = pairs[np.abs(levels[pairs[:, 0]] - levels[pairs[:, 1]]).max(axis=1) <= 1]
    first_copies = np.arange(len(ids))
    np.minimum.at(first_copies, rows[pairs[:, 1]], rows[pairs[:, 0]])
    return merge_ids(ids, first_copies)


def merge_duplicates(columns: pd.DataFrame, click_ids: np.ndarray) -> pd.DataFrame:
    """Return the row with the most labels of each click, with its missing labels from the others.

    The index of `columns` has the levels 'source' and 'row', for messages. Raise `InputError` if
    two copies have contradictory labels.
    """
    targets = [name for name in LABEL_TARGETS if name in columns]
    order = np.argsort(-columns[targets].notna().sum(axis=1).to_numpy(), kind="stable")
    _, first_indices, inverse = np.unique(click_ids[order], return_index=True, return_inverse=True)
    if len(first_indices) == len(columns):
        return columns
    merged = columns.iloc[order].copy()
    for target in targets:
        labels = merged[target].groupby(inverse).transform("first")
        _check_labels(merged[target], labels.to_numpy(), inverse)
        merged[target] = labels.to_numpy()
    for name in {"whale", "group"} & set(columns):
        merged[name] = _merge_aliases(merged[name].to_numpy(object), inverse)
    return merged.iloc[first_indices[np.argsort(order[first_indices])]]


def _check_labels(labels: pd.Series, kept_labels: np.ndarray, click_ids: np.ndarray) -> None:
    spec = TARGETS[str(labels.name)]
    tolerances = _ANGLE_TOLERANCE_DEGREES
    if spec.is_length:
        tolerances = _LENGTH_TOLERANCE_FRACTION * np.fmax(kept_labels, labels.abs().mean())
    is_conflict = np.abs(spec.compute_errors(labels.to_numpy(), kept_labels)) > tolerances
    if not is_conflict.any():
        return
    index = is_conflict.argmax()
    kept_index = ((click_ids == click_ids[index]) & labels.notna().to_numpy()).argmax()
    first, second = (
        f"{labels.iloc[copy]:g} {spec.unit_symbol} at index {row} of {source}"
        for copy, (source, row) in zip(
            (kept_index, index), labels.index[[kept_index, index]], strict=True
        )
    )
    raise InputError(
        f"{len(np.unique(click_ids[is_conflict])):,} clicks are given twice with contradictory "
        f"labels. For example, {spec.name!r} is {first}, but {second}. Label them from the same "
        "track, or leave out the wrong copies."
    )


def _merge_aliases(names: np.ndarray, click_ids: np.ndarray) -> np.ndarray:
    """Give one name to all rows whose names are connected by the copies of a click."""
    alias_ids = merge_ids(encode_names(names), click_ids)
    known_names = pd.Series(names).mask(names == "")
    return known_names.groupby(alias_ids).transform("first").fillna("").to_numpy(object)

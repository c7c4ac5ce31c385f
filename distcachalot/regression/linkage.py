"""Sets of related clicks. An ID array has one integer per click, or `UNKNOWN_ID`."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from distcachalot.core.names import UNKNOWN_ID


def merge_ids(*id_arrays: np.ndarray) -> np.ndarray:
    """Return one ID for all clicks that share an ID in any of `id_arrays`, even indirectly.

    The result is in the order of the given IDs, so it does not depend on the order of the clicks.
    """
    click_count, id_count = len(id_arrays[0]), 0
    rows, id_nodes = [], []  # the edges from each click to one node per ID
    for ids in id_arrays:
        rows.append(np.flatnonzero(ids != UNKNOWN_ID))
        id_nodes.append(id_count + ids[rows[-1]])
        id_count += ids.max() + 1
    known_rows = np.concatenate(rows)
    click_nodes = id_count + known_rows  # components are numbered by their first node
    edges = (np.ones(len(known_rows), bool), (click_nodes, np.concatenate(id_nodes)))
    node_count = id_count + click_count
    _, components = connected_components(coo_array(edges, (node_count, node_count)), directed=False)
    merged_ids = np.full(click_count, UNKNOWN_ID)
    merged_ids[known_rows] = components[click_nodes]
    return merged_ids


def count_clicks_by_id(ids: np.ndarray) -> np.ndarray:
    """Return the number of clicks with each known ID, in order of ID."""
    return np.unique_counts(ids[ids != UNKNOWN_ID]).counts


def has_id_in_several_folds(fold_ids: np.ndarray, ids: np.ndarray) -> bool:
    """Return whether clicks with the same known ID are in different known folds."""
    is_known = (fold_ids != UNKNOWN_ID) & (ids != UNKNOWN_ID)
    return bool((pd.Series(fold_ids[is_known]).groupby(ids[is_known]).nunique() > 1).any())

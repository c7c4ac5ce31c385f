"""Names of whales and groups, which may be text or numbers, and may be unknown."""

import numpy as np
import pandas as pd

UNKNOWN_ID = -1
_MISSING_VALUE_TEXTS = ("nan", "NaN", "NA", "None")  # missing values that were converted to text


def normalize_names(values: np.ndarray) -> np.ndarray:
    """Return `values` as an object array of text, which is empty where the name is unknown."""
    codes, unique_values = pd.factorize(values.astype(object))
    return np.array([*map(_format_name, unique_values), ""], object)[codes]


def encode_names(values: np.ndarray) -> np.ndarray:
    """Return each name's index among the sorted names, or `UNKNOWN_ID`."""
    names = normalize_names(values)
    return pd.factorize(pd.Series(names).mask(names == ""), sort=True)[0]


def _format_name(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    name = (value.decode() if isinstance(value, bytes) else str(value)).strip()
    return "" if name in _MISSING_VALUE_TEXTS else name

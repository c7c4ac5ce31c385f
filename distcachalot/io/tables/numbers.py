"""Numbers as spreadsheets write them: with either decimal mark, and with grouped digits."""

import re
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from distcachalot.io.table_writing import NUMBER_PATTERN

DecimalMark: TypeAlias = Literal[".", ",", "unknown"]

COMMA_GROUPED_PATTERN = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+"
_POINT_GROUPED_PATTERN = r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+"
_GROUP_SEPARATOR_PATTERN = "[ \u00a0\u202f'’]"
_SPACE_GROUPED_PATTERN = rf"[+-]?\d{{1,3}}(?:{_GROUP_SEPARATOR_PATTERN}\d{{3}})+(?:[.,]\d*)?"
_DECIMAL_POINT_PATTERN = r"[+-]?[\d, ]*\.\d+(?:[eE][+-]?\d+)?"
_DECIMAL_COMMA_PATTERN = r"[+-]?[\d. ]*,\d+(?:[eE][+-]?\d+)?"
_FIELD_PATTERN = r"[0-9]{1,3}(?:[.,][0-9]{1,20})?"
_SEXAGESIMAL_REGEX = re.compile(
    rf"(?P<prefix>[NSEW+-])? ?(?P<degrees>{_FIELD_PATTERN})"
    rf"(?:(?:[°º:] ?| )(?P<minutes>{_FIELD_PATTERN})"
    rf"(?:(?:['′’:] ?| )(?P<seconds>{_FIELD_PATTERN}))?)?"
    r"[°º'′’\"″”]{0,2} ?(?P<suffix>[NSEW])?"
)


def infer_decimal_mark(cells: pd.Series) -> DecimalMark:
    """Return the decimal mark that `cells` have in numbers that cannot be read another way."""

    def has_decimal_mark(decimal_pattern: str, grouped_pattern: str) -> bool:
        return (cells.str.fullmatch(decimal_pattern) & ~cells.str.fullmatch(grouped_pattern)).any()

    has_point = has_decimal_mark(_DECIMAL_POINT_PATTERN, _POINT_GROUPED_PATTERN)
    has_comma = has_decimal_mark(_DECIMAL_COMMA_PATTERN, COMMA_GROUPED_PATTERN)
    if has_point == has_comma:
        return "unknown"
    return "." if has_point else ","


def normalize_numbers(cells: pd.Series, decimal_mark: DecimalMark) -> pd.Series:
    """Remove the thousands separators from `cells`, and convert decimal commas to points."""
    cells = cells.str.replace("−", "-")
    cells = _remove_separator(cells, _SPACE_GROUPED_PATTERN, _GROUP_SEPARATOR_PATTERN)
    if decimal_mark == ".":
        return _remove_separator(cells, COMMA_GROUPED_PATTERN + r"(?:\.\d*)?", ",")
    if decimal_mark == ",":
        cells = _remove_separator(cells, _POINT_GROUPED_PATTERN + r"(?:,\d*)?", r"\.")
    return cells.str.replace(",", ".")


def convert_numbers(cells: pd.Series) -> np.ndarray:
    """Convert normalized `cells` to floats. Any other text gives NaN."""
    numbers = cells.where(cells.str.fullmatch(NUMBER_PATTERN))
    return numbers.astype("float64[pyarrow]").to_numpy(float, copy=True, na_value=np.nan)


def parse_sexagesimal_degrees(text: str, hemispheres: str) -> float:
    """Parse text such as "24° 30.5' N", or return NaN. `hemispheres` is 'NS' or 'EW'."""
    match = _SEXAGESIMAL_REGEX.fullmatch(text.upper().replace("−", "-"))
    if not match or (match["prefix"] and match["suffix"]):
        return np.nan
    sign = match["prefix"] or match["suffix"] or "+"
    texts = [text for text in match.group("degrees", "minutes", "seconds") if text]
    fields = [float(text.replace(",", ".")) for text in texts]
    has_early_fraction = not all(text.isdigit() for text in texts[:-1])
    if sign not in f"+-{hemispheres}" or has_early_fraction or max(fields[1:], default=0) >= 60:
        return np.nan
    degrees = sum(field / 60**index for index, field in enumerate(fields))
    return -degrees if sign in "-SW" else degrees


def _remove_separator(cells: pd.Series, grouped_pattern: str, separator_pattern: str) -> pd.Series:
    is_grouped = cells.str.fullmatch(grouped_pattern)
    if not is_grouped.any():
        return cells
    return cells.mask(is_grouped, cells.str.replace(separator_pattern, "", regex=True))

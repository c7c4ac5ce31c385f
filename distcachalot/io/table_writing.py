"""CSV output."""

import numpy as np
import pandas as pd

from distcachalot.io.paths import Location, as_path, write_atomically

NUMBER_PATTERN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
FORMULA_PREFIX_PATTERN = r"[=+\-@\t\r]"  # a spreadsheet evaluates a cell that starts with one


def encode_table(frame: pd.DataFrame, extra_columns: pd.DataFrame | None = None) -> bytes:
    """Encode `frame` as UTF-8 CSV without its index.

    Times are written in UTC, rounded to microseconds. Text that a spreadsheet would evaluate as a
    formula is escaped with a leading apostrophe. `extra_columns` are appended. They have the cells
    of a user's table as text, in which signed numbers are not escaped.
    """
    columns = [_format_column(column) for _, column in frame.items()]
    if extra_columns is not None:
        columns += [
            cells.where(cells.str.fullmatch(NUMBER_PATTERN), _escape_formulas(cells))
            for _, cells in extra_columns.items()
        ]
    table = pd.concat([column.reset_index(drop=True) for column in columns], axis=1)
    headings = _escape_formulas(pd.Series(table.columns)).tolist()
    return table.to_csv(header=headings, index=False, lineterminator="\n").encode()


def write_table(frame: pd.DataFrame, location: Location) -> None:
    """Write ``encode_table(frame)`` to `location` atomically."""
    write_atomically(as_path(location), encode_table(frame))


def _format_column(column: pd.Series) -> pd.Series:
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.Series(_format_times(column), name=column.name)
    return column if pd.api.types.is_numeric_dtype(column) else _escape_formulas(column)


def _escape_formulas(column: pd.Series) -> pd.Series:
    return column.astype(str).str.replace(f"^({FORMULA_PREFIX_PATTERN})", r"'\1", regex=True)


def _format_times(column: pd.Series) -> np.ndarray:
    times = column.to_numpy("M8[ns]") + np.timedelta64(500, "ns")  # formatting rounds down
    return np.char.add(np.datetime_as_string(times, "us"), "Z")

"""A table under the declared names of its columns, with errors that name the line."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from distcachalot.errors import InputError
from distcachalot.io.paths import Location
from distcachalot.io.table_writing import FORMULA_PREFIX_PATTERN, NUMBER_PATTERN
from distcachalot.io.tables import numbers
from distcachalot.io.tables.columns import Column, Heading, TableSpec, split_words
from distcachalot.io.tables.loading import LoadedTable, format_cells, load_file, load_frame
from distcachalot.io.tables.time_columns import parse_time_column
from distcachalot.io.tables.units import LATITUDE, LONGITUDE

TableSource: TypeAlias = Location | pd.DataFrame

_BLANK_VALUES = ["", "na", "nan", "nat", "n/a", "#n/a", "null", "none", "-"]
_MAX_QUOTED_CHARACTER_COUNT = 60
_DECIMAL_MARK_SAMPLE_CELL_COUNT = 40_000
_MAX_MAGNITUDE = 1e100  # its square is finite
_UNDECLARED_PREFIX = "#"  # and then the column's index in the source


@dataclass(frozen=True)
class Table:
    """Cells under the names of the declared columns, indexed by line number.

    The cells are text, except in the double-precision columns of a DataFrame source.
    """

    name: str  # of the source, for messages
    cells: pd.DataFrame
    separator: str = ","
    headings: Mapping[str, Heading] = field(default_factory=dict)  # by column of `cells`
    declarations: Mapping[str, Column] = field(default_factory=dict)
    ambiguous_columns: frozenset[str] = frozenset()
    all_cells: pd.DataFrame | None = None  # before `select_rows`

    @classmethod
    def from_source(
        cls, source: TableSource, spec: TableSpec, frame_name: str = "the table"
    ) -> Self:
        """Read a delimited text file, a workbook or a DataFrame that has a layout of `spec`."""
        if isinstance(source, pd.DataFrame):
            loaded = load_frame(frame_name, source, spec)
        else:
            loaded = load_file(source, spec)
        loaded = _merge_unit_row(loaded, spec)
        columns = [f"{_UNDECLARED_PREFIX}{index}" for index in range(len(loaded.headings))]
        headings = [Heading(text) for text in loaded.headings]
        matches = spec.match_headings(loaded.headings)
        for column, match in matches.items():
            columns[match.heading_index], headings[match.heading_index] = column, match.heading
        return cls(
            loaded.name,
            loaded.cells.set_axis(columns, axis=1),
            loaded.separator,
            dict(zip(columns, headings, strict=True)),
            {column.name: column for column in spec.columns},
            frozenset(column for column, match in matches.items() if match.is_ambiguous),
        )

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def undeclared_columns(self) -> list[str]:
        return [column for column in self.cells if column.startswith(_UNDECLARED_PREFIX)]

    def list_unused_headings(self, *unused_columns: str) -> list[str]:
        """List the headings of `unused_columns`, and all that match no declared column."""
        columns = {*self.undeclared_columns, *unused_columns}
        texts = [heading.text for column, heading in self.headings.items() if column in columns]
        return [text[:_MAX_QUOTED_CHARACTER_COUNT] for text in texts if text]

    def log_unused_columns(self, *unused_columns: str) -> None:
        if headings := self.list_unused_headings(*unused_columns):
            logging.getLogger("distcachalot").warning(
                f"Columns of {self.name} that are not used: {', '.join(map(repr, headings))}."
            )

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the rows that a mask or an array of indices selects."""
        if rows.dtype == bool and rows.all():
            return self
        return replace(self, cells=self.cells.iloc[rows], all_cells=self._get_all_cells())

    def is_blank(self, column: str) -> np.ndarray:
        """Return whether each cell is empty or marks a missing value, as 'NA' does."""
        cells = self._get_cells(column)
        if cells.dtype.kind == "f":
            return cells.isna().to_numpy()
        return cells.str.lower().isin(_BLANK_VALUES).to_numpy()

    def raise_if_invalid(
        self, column: str, is_invalid: np.ndarray | pd.Series, reason: str
    ) -> None:
        """Raise `InputError` for the first row with `is_invalid`. `reason` follows its value."""
        if is_invalid.any():
            row = np.asarray(is_invalid).argmax()
            value = format_cells(self._get_cells(column).iloc[[row]]).item()
            heading = self.headings.get(column, Heading(column)).text
            raise InputError(
                f"{self.name}, line {self.cells.index[row]}: the {heading!r} value "
                f"{value[:_MAX_QUOTED_CHARACTER_COUNT]!r} {reason}."
            )

    def get_heading(self, column: str) -> Heading:
        """Return the heading of `column`. Raise `InputError` if its unit is unknown."""
        heading = self.headings.get(column, Heading(column))
        if heading.conversion is None and (quantity := self.declarations[column].quantity):
            raise InputError(
                f"{self.name} has the column {heading.text!r}, but {column!r} must be in "
                f"{quantity.description}."
            )
        return heading

    def get_text_cells(self, column: str) -> pd.Series:
        """Return the cells of `column` as they are written, or empty strings if it is absent."""
        cells = self._get_cells(column)
        return format_cells(cells) if cells.dtype.kind == "f" else cells

    def get_text(self, column: str, required: bool = True) -> np.ndarray:
        """Return `column` as strings, without the apostrophes that escape formulas."""
        cells = self.get_text_cells(column)
        self.raise_if_invalid(column, (cells == "") & required, "must not be empty")
        # Equal cells share one Python string.
        codes, texts = pd.factorize(cells)
        if self._get_cells(column).dtype.kind == "f":  # pandas gives integers with gaps this type
            texts = texts.str.removesuffix(".0")
        texts = texts.str.replace(f"^'({FORMULA_PREFIX_PATTERN})", r"\1", regex=True)
        return texts.to_numpy(object)[codes]

    def get_portable_cells(self, column: str) -> pd.Series:
        """Return the cells of `column`, with decimal points if all of them are numbers."""
        cells = self.get_text_cells(column)
        if self._decimal_mark != ",":
            return cells
        normalized_cells = numbers.normalize_numbers(cells, ",")
        is_number = normalized_cells.str.fullmatch(NUMBER_PATTERN)
        return normalized_cells if (is_number | self.is_blank(column)).all() else cells

    def parse_numbers(
        self, column: str, required: bool = True, fill_values: Sequence[float] = ()
    ) -> np.ndarray:
        """Parse `column` as finite numbers, in the unit of its declared quantity.

        Unless `required`, a blank cell gives NaN. So does a cell with one of `fill_values`.
        """
        scale, offset = self.get_heading(column).conversion or (1, 0)
        cells = self._get_cells(column)
        values = cells.to_numpy() if cells.dtype.kind == "f" else self._convert_cells(column, cells)
        is_invalid = ~np.isfinite(values)
        if not required and is_invalid.any():
            is_invalid &= ~self.is_blank(column)
        self.raise_if_invalid(column, is_invalid, "is not a number")
        values = np.where(np.isin(values, fill_values), np.nan, values)
        if scale < 0:
            reason = "is negative, although the heading gives the hemisphere"
            self.raise_if_invalid(column, values < 0, reason)
        self.raise_if_invalid(column, np.abs(values) > _MAX_MAGNITUDE, "is too large")
        return scale * values + offset

    def parse_times(self, column: str, zone_requirement: str = "") -> np.ndarray:
        """Parse dates with times, or seconds since the Unix epoch, as datetime64[ns] in UTC.

        If `column` has no dates, they are taken from the column 'date'. With `zone_requirement`,
        a date that states no time zone is invalid for that reason.
        """
        return parse_time_column(self, column, zone_requirement)

    def _get_cells(self, column: str) -> pd.Series:
        if column in self.ambiguous_columns:
            raise InputError(
                f"{self.name} has more than one column for {column!r}. "
                "Remove or rename all but one."
            )
        return self.cells[column] if column in self else pd.Series("", self.cells.index, dtype=str)

    def _get_all_cells(self) -> pd.DataFrame:
        return self.cells if self.all_cells is None else self.all_cells

    @cached_property
    def _decimal_mark(self) -> numbers.DecimalMark:
        """Only numbers such as 1,234 are ambiguous. The table's other numbers may resolve them."""
        cells = self._get_all_cells().head(
            _DECIMAL_MARK_SAMPLE_CELL_COUNT // self.cells.shape[1] + 1
        )
        if self.separator != ";":  # otherwise a comma in a note, as in '1,2', may be a list's
            cells = cells.drop(columns=self.undeclared_columns)
        sample = format_cells(pd.Series(cells.to_numpy(object).ravel(), dtype=object))
        return numbers.infer_decimal_mark(sample)

    def _convert_cells(self, column: str, cells: pd.Series) -> np.ndarray:
        decimal_mark: numbers.DecimalMark = "."
        if self.separator != "," or cells.str.contains(",").any():
            decimal_mark = self._decimal_mark
        if decimal_mark == "unknown":
            self.raise_if_invalid(
                column,
                cells.str.replace("−", "-").str.fullmatch(numbers.COMMA_GROUPED_PATTERN),
                "may have a decimal comma or a thousands separator; use a decimal point",
            )
        quantity = self.declarations.get(column, Column(column)).quantity
        is_coordinate = quantity is LATITUDE or quantity is LONGITUDE
        if is_coordinate and decimal_mark == ",":
            decimal_mark = "unknown"  # a coordinate has no thousands, so its point is decimal
        values = numbers.convert_numbers(numbers.normalize_numbers(cells, decimal_mark))
        if is_coordinate:
            hemispheres = "NS" if quantity is LATITUDE else "EW"
            is_text = np.isnan(values)
            values[is_text] = [
                numbers.parse_sexagesimal_degrees(text, hemispheres) for text in cells[is_text]
            ]
        return values


def _merge_unit_row(table: LoadedTable, spec: TableSpec) -> LoadedTable:
    """Append the first row to the headings if it has units instead of values, as in ERDDAP."""
    if table.cells.empty:
        return table
    first_row = format_cells(table.cells.iloc[0]).tolist()
    matches = spec.match_headings(table.headings)
    headings = list(table.headings)
    has_units = False
    for column in spec.columns:
        if column.quantity is None or column.name not in matches:
            continue
        index = matches[column.name].heading_index
        cell = first_row[index].strip("()[]")
        if cell and not matches[column.name].heading.unit:
            headings[index] += f" ({cell})"
        unit = "".join(split_words(cell))
        if unit and not re.match(r"\d", unit):
            has_units |= column.quantity.find_conversion(unit) is not None
    return table._replace(headings=headings, cells=table.cells.iloc[1:]) if has_units else table

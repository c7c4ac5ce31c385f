"""The cells of a delimited text file, a workbook or a DataFrame, and the header above them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from distcachalot.errors import InputError, format_names
from distcachalot.io.paths import Location, as_path, read_file
from distcachalot.io.tables.columns import TableSpec, split_words
from distcachalot.io.tables.workbooks import WORKBOOK_SUFFIXES, read_sheets

_Row: TypeAlias = tuple[int, list[str]]  # a line number and its cells

_MAX_CELL_COUNT = 150_000_000
_BATCH_CELL_COUNT = 200_000  # only these are Python strings at one time
_MAX_HEADER_SEARCH_ROW_COUNT = 50
_MAX_HEADER_SEARCH_CHARACTER_COUNT = 100_000
_SEPARATOR_GROUPS = ("\t;,|", " ")  # a space separates cells only if nothing else does
_NUMERIC_FIRST_CELL_REGEX = re.compile(r"\s*[\d.,]+\t")
_FRAME_FIRST_LINE_NUMBER = 2  # as in the frame's CSV file, whose first line is the header


class LoadedTable(NamedTuple):
    """The non-empty rows of a source, indexed by line number, with columns numbered from 0."""

    name: str
    headings: list[str]
    cells: pd.DataFrame
    separator: str = ","


class _Header(NamedTuple):
    score: tuple[bool, int, int]  # higher is better
    line_number: int  # 0 if the file has no header
    headings: list[str]

    @property
    def has_layout(self) -> bool:
        return self.score[0]


def load_file(location: Location, spec: TableSpec) -> LoadedTable:
    path, name = as_path(location), str(location)
    content = read_file(location, spec.max_file_bytes)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _load_workbook(name, content, spec)
    try:
        return _load_text(name, content, spec)
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def load_frame(name: str, frame: pd.DataFrame, spec: TableSpec) -> LoadedTable:
    """Load the non-empty rows of `frame`, and ignore its index."""
    headings = [str(heading) for heading in frame.columns]
    if not spec.has_layout(spec.match_headings(headings)):
        raise spec.build_missing_columns_error(name, headings)
    frame = frame.set_axis(np.arange(len(frame)) + _FRAME_FIRST_LINE_NUMBER)
    columns = [_convert_column(column) for _, column in frame.items()]
    cells = pd.concat(columns, axis=1, ignore_index=True)
    is_empty_row = (cells.isna() | (cells == "")).all(axis=1)
    return LoadedTable(name, headings, cells[~is_empty_row])


def format_cells(column: pd.Series) -> pd.Series:
    """Convert `column` to text. A missing value gives an empty string."""
    return column.astype(str).mask(column.isna(), "")


def _convert_column(column: pd.Series) -> pd.Series:
    """Convert a frame's column to text, unless it has double-precision numbers."""
    is_single_precision = column.dtype.kind == "f" and column.dtype.itemsize < 8
    if pd.api.types.infer_dtype(column) == "floating" and not is_single_precision:
        return pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
    if pd.api.types.is_datetime64_any_dtype(column):
        if column.dt.tz is None:
            texts = np.datetime_as_string(column.to_numpy())
        else:
            texts = np.datetime_as_string(column.dt.tz_convert(None).to_numpy(), timezone="UTC")
        return pd.Series(texts, column.index, dtype=str).mask(column.isna(), "")
    return format_cells(column).str.strip()


def _load_text(name: str, content: bytes, spec: TableSpec) -> LoadedTable:
    stream = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
    first_characters = stream.read(_MAX_HEADER_SEARCH_CHARACTER_COUNT)
    stream.seek(0)
    if spec.headerless_columns and _NUMERIC_FIRST_CELL_REGEX.match(first_characters):
        separator, header = "\t", _Header((True, 0, 0), 0, list(spec.headerless_columns))
    else:
        separator, header = _find_separator(name, first_characters, spec)
    # Lines above the header are not parsed, so a quotation mark in a title is harmless.
    lines = islice(stream, header.line_number, None)
    rows = _parse_lines(name, lines, header.line_number, separator, spec)
    headings = header.headings
    first_rows = list(islice(rows, 1))
    if separator in " \t" and first_rows:
        headings = _align_headings(headings, first_rows[0][1])
    cells = _collect_cells(name, chain(first_rows, rows), header._replace(headings=headings))
    return LoadedTable(name, headings, cells, separator)


def _load_workbook(name: str, content: bytes, spec: TableSpec) -> LoadedTable:
    """Load the one visible sheet that has the columns of `spec`, or else has its name."""
    sheets = read_sheets(name, content)
    headers = {
        sheet_name: _find_header(enumerate(sheet.iterate_rows(), 1), spec)
        for sheet_name, sheet in sheets.items()
    }
    sheet_names = [sheet_name for sheet_name, header in headers.items() if header.has_layout]
    if not sheet_names:
        nearest_headings = max(headers.values()).headings if headers else []
        raise spec.build_missing_columns_error(name, nearest_headings)
    if len(sheet_names) > 1:
        expected_name = spec.name.removesuffix("s")
        named_sheets = [
            sheet_name
            for sheet_name in sheet_names
            if sheet_name.strip().lower().removesuffix("s") == expected_name
        ]
        if len(named_sheets) != 1:
            raise InputError(
                f"{name} has the expected columns on the sheets {format_names(sheet_names)}. "
                f"Put all rows on one sheet, and name it {spec.name!r}."
            )
        sheet_names = named_sheets
    header = headers[sheet_names[0]]
    rows = islice(enumerate(sheets[sheet_names[0]].iterate_rows(), 1), header.line_number, None)
    return LoadedTable(name, header.headings, _collect_cells(name, rows, header))


def _find_separator(name: str, text: str, spec: TableSpec) -> tuple[str, _Header]:
    """Find the separator and the line that give the most columns of `spec`."""
    lines = text.split("\n")[:_MAX_HEADER_SEARCH_ROW_COUNT]
    headers = {}
    for separators in _SEPARATOR_GROUPS:
        for separator in separators:
            headers[separator] = _find_header(_list_header_candidates(lines, separator), spec)
        best_separator = max(headers, key=lambda separator: headers[separator].score)
        if headers[best_separator].has_layout:
            return best_separator, headers[best_separator]
    raise spec.build_missing_columns_error(name, headers[best_separator].headings)


def _list_header_candidates(lines: Sequence[str], separator: str) -> Iterator[_Row]:
    """Yield the row that starts on each of `lines`, with the number of its last line."""
    terminated_lines = [f"{line}\n" for line in lines]
    for index in range(len(lines)):
        reader = _create_reader(terminated_lines[index:], separator)
        cells = next(reader)
        yield index + reader.line_num, [cell.strip() for cell in cells]


def _find_header(rows: Iterable[_Row], spec: TableSpec) -> _Header:
    """Return the first row that matches the most columns, by their most preferred names."""
    best_header = _Header((False, 0, 0), 0, [])
    for line_number, headings in islice(rows, _MAX_HEADER_SEARCH_ROW_COUNT):
        matches = spec.match_headings(headings)
        rank_sum = sum(sum(match.rank) for match in matches.values())
        score = (spec.has_layout(matches), len(matches), -rank_sum)
        if score > best_header.score:
            best_header = _Header(score, line_number, headings)
    return best_header


def _align_headings(headings: list[str], first_row: list[str]) -> list[str]:
    """Remove NumPy's comment sign from `headings`, or add a heading for R's row names."""
    cell_count = len(np.trim_zeros(np.array(first_row, bool), "b"))
    if not split_words(headings[0]) and headings[0] and cell_count == len(headings) - 1:
        return headings[1:]
    if cell_count == len(headings) + 1 and first_row[0] == "1":
        return ["", *headings]
    return headings


def _create_reader(lines: Iterable[str], separator: str, is_strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=is_strict)


def _parse_lines(
    name: str, lines: Iterable[str], preceding_line_count: int, separator: str, spec: TableSpec
) -> Iterator[_Row]:
    """Yield the non-empty rows in `lines`, with the number of the line on which each starts."""
    if separator == "\t" and spec.has_unquoted_tabs:
        for line_number, line in enumerate(lines, preceding_line_count + 1):
            if line.strip():
                yield line_number, [_remove_quotes(cell.strip()) for cell in line.split("\t")]
        return
    # A quotation mark that is never closed would otherwise absorb all later rows.
    reader = _create_reader(_remove_padding(lines, separator), separator, is_strict=True)
    line_number = preceding_line_count + 1
    try:
        for cells in reader:
            if cells:
                yield line_number, cells
            line_number = preceding_line_count + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line_number}: a quotation mark is not closed at the end of its cell, "
            f"or a cell is too long ({error})."
        ) from None


def _remove_padding(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Remove spaces after a closing quotation mark, which the strict reader rejects."""
    quoted_cell = f'(?<![^{separator} ])"(?:[^"]|"")*+"'  # matched whole, to keep its own spaces
    padding_regex = re.compile(f'({quoted_cell}|")(?: +(?=[{separator}\\n]|$))?')
    return (padding_regex.sub(r"\1", line) if '" ' in line else line for line in lines)


def _remove_quotes(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _collect_cells(name: str, rows: Iterable[_Row], header: _Header) -> pd.DataFrame:
    """Return one cell per heading for each of `rows`, without empty rows and repeated headers."""
    column_count = len(header.headings)
    batch_row_count = max(_BATCH_CELL_COUNT // column_count, 1)
    row_iterator = iter(rows)
    batches = [pd.DataFrame(columns=range(column_count), index=pd.RangeIndex(0), dtype=str)]
    while batch := dict(islice(row_iterator, batch_row_count)):
        if len(batches) * _BATCH_CELL_COUNT > _MAX_CELL_COUNT:
            raise InputError(f"{name} has more than {_MAX_CELL_COUNT:,} cells. Split it.")
        for line_number, row in batch.items():
            if len(row) == column_count:
                continue
            if header.line_number and "".join(row[column_count:]).strip():
                raise InputError(
                    f"{name}, line {line_number}: the row has more cells than the header, which "
                    f"has {column_count}."
                )
            row[:] = (row + [""] * column_count)[:column_count]
        columns = [
            pd.Series(column, list(batch), dtype=str).str.strip()
            for column in zip(*batch.values(), strict=True)
        ]
        cells = pd.concat(columns, axis=1)
        is_skipped = (cells == "").all(axis=1) | (cells == header.headings).all(axis=1)
        batches.append(cells[~is_skipped])
    return pd.concat(batches)

"""The visible sheets of a workbook, as rows of text."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from distcachalot.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MAX_UNCOMPRESSED_BYTES = 1_000_000_000
_MAX_EXACT_INTEGER = 2**53
_THREE_DECIMALS_REGEX = re.compile(r"-?\d{1,3}\.\d{3}")


class Sheet(NamedTuple):
    cells: Any  # a `python_calamine.CalamineSheet`

    def iterate_rows(self) -> Iterator[list[str]]:
        """Yield every row from the first, without the empty columns on the left."""
        if self.cells.start is not None:
            for row in self.cells.iter_rows():
                yield [_format_cell(value) for value in row]


def read_sheets(source_name: str, content: bytes) -> dict[str, Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_uncompressed_size(source_name, content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return {
            sheet.name: Sheet(workbook.get_sheet_by_name(sheet.name, load_merged_cells=False))
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic in the library's Rust code is no `Exception`
        raise InputError(
            f"{source_name} is not a readable workbook ({error}). Save it as 'CSV UTF-8'."
        ) from None


def _check_uncompressed_size(source_name: str, content: bytes) -> None:
    if zipfile.is_zipfile(io.BytesIO(content)):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(member.file_size for member in members) > _MAX_UNCOMPRESSED_BYTES:
            raise InputError(
                f"{source_name} expands to more than {_MAX_UNCOMPRESSED_BYTES / 1e6:,.0f} MB. "
                "Save the table as 'CSV UTF-8'."
            )


def _format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < _MAX_EXACT_INTEGER:
        return str(int(value))  # a workbook has no integers, and '7.0' is not the hydrophone '7'
    text = str(value).strip()
    if isinstance(value, float) and _THREE_DECIMALS_REGEX.fullmatch(text):
        return f"{text}0"  # a number's point must not be taken for a thousands separator
    return text

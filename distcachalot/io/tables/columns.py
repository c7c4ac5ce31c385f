"""The columns that a reader declares, and their matching to the headings of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from distcachalot.errors import InputError, format_names
from distcachalot.io.tables.units import TIME, Conversion, Quantity

_WORD_REGEX = re.compile(r"[^\W_]+")
_CAMEL_CASE_BOUNDARY_REGEX = re.compile(r"(?<=[a-z])(?=[A-Z])")
_BRACKETED_UNIT_REGEX = re.compile(r"(?P<name>[^(\[]+)[(\[][^()\[\]]*[)\]]\s*")
_UTC_OFFSET_REGEX = re.compile(r"(?i)(?<=UTC|GMT) ?[+\-−] ?\d\d?(?::?\d\d)?")
_MAX_HEADING_CHARACTER_COUNT = 100


class Column(NamedTuple):
    """A column that a reader uses. Names match in any letter case and with any punctuation."""

    name: str
    synonyms: tuple[str, ...] = ()  # in order of preference
    quantity: Quantity | None = None  # None if the heading cannot state a unit


class Heading(NamedTuple):
    """A heading of the source, and what it states about its values."""

    text: str
    name: str = ""  # the column's name or synonym that it matches
    unit: str = ""  # the letters and digits after that name
    conversion: Conversion | None = Conversion()  # None if the unit is unknown
    utc_offset: str = ""  # as in 'Time (UTC+2)'


class ColumnMatch(NamedTuple):
    rank: tuple[bool, int]  # lower is better: whether the unit is unknown, and the synonym's index
    heading_index: int
    heading: Heading
    is_ambiguous: bool = False  # another heading has the same rank


@dataclass(frozen=True)
class TableSpec:
    """The columns of one kind of table."""

    name: str  # selects among the sheets of a workbook
    columns: Sequence[Column]  # if a heading matches several, the first takes it
    layouts: Sequence[Sequence[str]]  # alternative sets of required columns
    headerless_columns: Sequence[str] = ()  # of a file that starts with a number and a tab
    has_unquoted_tabs: bool = False  # between tabs, a quotation mark need not be closed
    max_file_bytes: int = 250_000_000  # a track of this size needs about 3 GB of memory

    def match_headings(self, headings: Sequence[str]) -> dict[str, ColumnMatch]:
        """Return the best of `headings` for each column that has one."""
        candidates: dict[str, list[ColumnMatch]] = {}
        for index, text in enumerate(headings):
            for column, rank, heading in self._list_candidates(text):
                candidates.setdefault(column, []).append(ColumnMatch(rank, index, heading))
        matches: dict[str, ColumnMatch] = {}
        for column_name in (column.name for column in self.columns):
            taken_indices = {match.heading_index for match in matches.values()}
            ranked = sorted(
                match
                for match in candidates.get(column_name, [])
                if match.heading_index not in taken_indices
            )
            if ranked:
                ties = {match.heading_index for match in ranked if match.rank == ranked[0].rank}
                matches[column_name] = ranked[0]._replace(is_ambiguous=len(ties) > 1)
        return matches

    def has_layout(self, matches: dict[str, ColumnMatch]) -> bool:
        return any(set(layout).issubset(matches) for layout in self.layouts)

    def build_missing_columns_error(self, source_name: str, headings: Sequence[str]) -> InputError:
        matches = self.match_headings(headings)
        nearest_layout = min(self.layouts, key=lambda layout: len(set(layout) - set(matches)))
        missing_columns = [column for column in nearest_layout if column not in matches]
        expected_layouts = " or ".join(f"({format_names(layout)})" for layout in self.layouts)
        message = (
            f"{source_name} has no column {format_names(missing_columns)}; "
            f"expected a header with the columns {expected_layouts}."
        )
        if matches:
            shortened_headings = [text[:_MAX_HEADING_CHARACTER_COUNT] for text in headings]
            message += f" It has {format_names(shortened_headings)}."
        return InputError(message)

    @cached_property
    def _columns_by_key(self) -> dict[str, list[tuple[Column, int, str]]]:
        """The columns that each name can denote, with that name's index and spelling."""
        columns_by_key: dict[str, list[tuple[Column, int, str]]] = {}
        for column in self.columns:
            for index, name in enumerate((column.name, *column.synonyms)):
                key = "".join(split_words(name))
                columns_by_key.setdefault(key, []).append((column, index, name))
        return columns_by_key

    def _list_candidates(self, text: str) -> list[tuple[str, tuple[bool, int], Heading]]:
        """Split the heading `text` into a name and a unit, in each way that matches a column."""
        if len(text) > _MAX_HEADING_CHARACTER_COUNT:
            return []
        offset_match = _UTC_OFFSET_REGEX.search(text)
        utc_offset = offset_match[0].replace(" ", "").replace("−", "-") if offset_match else ""
        words = split_words(_UTC_OFFSET_REGEX.sub("", text))
        bracket_match = _BRACKETED_UNIT_REGEX.fullmatch(text)
        unbracketed_word_count = len(split_words(bracket_match["name"])) if bracket_match else 0
        candidates = []
        for word_count in range(1, len(words) + 1):
            key, unit = "".join(words[:word_count]), "".join(words[word_count:])
            is_bracketed = word_count == unbracketed_word_count
            for column, name_index, name in self._columns_by_key.get(key, []):
                conversion: Conversion | None = Conversion()
                if unit and column.quantity:
                    conversion = column.quantity.find_conversion(unit)
                is_unit = column.quantity is not None and conversion is not None
                if unit and not is_unit and not is_bracketed:
                    continue  # another column, such as 'depth_error'
                rank = (bool(unit) and not is_unit, name_index)
                zone = utc_offset if column.quantity is TIME else ""
                candidates.append((column.name, rank, Heading(text, name, unit, conversion, zone)))
        return candidates


def split_words(text: str) -> list[str]:
    """Split `text` into lower-case words, at punctuation and at camel-case boundaries."""
    text = _CAMEL_CASE_BOUNDARY_REGEX.sub(" ", re.sub("[°º]", " deg ", text))
    return _WORD_REGEX.findall(text.lower())

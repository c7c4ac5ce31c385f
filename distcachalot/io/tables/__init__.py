"""Input tables. All text, numbers and times in tables are parsed and validated here."""

from distcachalot.io.tables.columns import Column, TableSpec
from distcachalot.io.tables.table import Table, TableSource

__all__ = ["Column", "Table", "TableSource", "TableSpec"]

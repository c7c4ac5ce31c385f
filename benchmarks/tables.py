"""Markdown tables on stdout."""

from collections.abc import Iterable


def print_header(*headings: str) -> None:
    print()
    print_row(*headings)
    print("|" + "|".join("---" for _ in headings) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(_format_cell, cells)), "|", flush=True)


def format_percentages(fractions: Iterable[float]) -> str:
    return ", ".join(f"{fraction:.1%}" for fraction in fractions)


def _format_cell(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"

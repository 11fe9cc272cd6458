"""Making values safe for a CSV, so that a spreadsheet shows them and never runs them as formulas."""

from collections.abc import Iterable
from datetime import datetime


def cells(values: Iterable[object]) -> list[object]:
    """Return a row's values with times in ISO 8601, and with a quote mark before text that looks like a formula."""
    return [_cell(value) for value in values]


def printable(text: str) -> str:
    """Replace each character that cannot be printed, such as a tab or a newline, with a space."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if not isinstance(value, str):
        return value
    # Some spreadsheets also split at semicolons and tabs, which would start a new cell.
    parts = printable(value).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "')[:1] in ("=", "+", "-", "@") else part for part in parts)

"""Cells that a spreadsheet shows and never runs."""

from collections.abc import Iterable
from datetime import datetime


def cells(values: Iterable[object]) -> list[object]:
    return [_cell(value) for value in values]


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if not isinstance(value, str):
        return value
    # Some spreadsheets also split at semicolons and tabs, which would start a new cell.
    parts = printable(value).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "')[:1] in ("=", "+", "-", "@") else part for part in parts)

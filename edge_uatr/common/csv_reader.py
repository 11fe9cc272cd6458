"""Reading a CSV as people and spreadsheets save it."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from edge_uatr.common.errors import UatrError

MAX_TITLE_LINES = 20
"""The header row is looked for in this many lines at the top of a file, because titles may come before it."""


def column_name(cell: str) -> str:
    """Normalise a header cell, so that `Start S`, `start_s` and `# START-S` all become `start_s`."""
    return re.sub(r"[^a-z0-9]+", "_", cell.casefold()).strip("_")


def find_header(lines: Iterable[str], is_header: Callable[[list[str]], bool]) -> tuple[int, list[str], str] | None:
    """Read past any title lines; return the header's line number, its column names and the delimiter."""
    for number, line in enumerate(itertools.islice(lines, MAX_TITLE_LINES), 1):
        for delimiter in ",;\t|":
            names = [column_name(cell) for cell in line.split(delimiter)]
            if is_header(names):
                return number, names, delimiter
    return None


def rows(path: Path, required: set[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number of each row, and its cells by column name. Empty rows and repeated headers are skipped."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header = find_header(file, required.issubset)
            if not header:
                raise UatrError(f"{path} needs a header row with the columns {' and '.join(sorted(required))}.")
            header_line, names, delimiter = header
            if twice := {name for name in names if name and names.count(name) > 1}:
                raise UatrError(f'{path} has two columns called "{twice.pop()}". Remove one.')
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            for cells in reader:
                line, cells = header_line + reader.line_num, [cell.strip() for cell in cells]
                if any("\0" in cell for cell in cells):
                    raise UatrError(f'{path}, line {line}: a cell holds a NUL character. Save it as "CSV UTF-8".')
                if any(cells[len(names) :]):
                    raise UatrError(
                        f'{path}, line {line}: more cells than columns. Quote cells that hold "{delimiter}".'
                    )
                if any(cells) and list(map(column_name, cells)) != names:
                    yield line, dict(zip(names, cells, strict=False))
    except UnicodeDecodeError as error:
        raise UatrError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except (OSError, csv.Error) as error:
        raise UatrError(f"cannot read {path}: {error}.") from error

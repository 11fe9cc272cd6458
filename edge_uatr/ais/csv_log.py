"""AIS as CSV: MarineCadastre's two layouts, and the Danish Maritime Authority's."""

import csv
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from edge_uatr.ais.report import Complain, Report, label_of, position_of

COLUMNS = {
    "time": ("basedatetime", "base_date_time", "timestamp"),
    "mmsi": ("mmsi",),
    "latitude": ("lat", "latitude"),
    "longitude": ("lon", "longitude"),
    "speed": ("sog",),
    "type": ("vesseltype", "vessel_type", "ship_type"),
    "station": ("type_of_mobile",),
}
REQUIRED = ("mmsi", "latitude", "longitude")
TYPE_NAMES = {"cargo": 70, "tanker": 80, "passenger": 60, "tug": 52, "towing": 31, "towing long/wide": 32}
NOT_SHIPS = {"base station", "aton", "sar airborne"}
DAY_FIRST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}) (\d\d?)[:.](\d\d)[:.](\d\d)$")


def is_header(names: list[str]) -> bool:
    return all(set(COLUMNS[key]) & set(names) for key in REQUIRED)


def reports(
    lines: Iterable[str], header_line: int, names: list[str], delimiter: str, complain: Complain
) -> Iterator[Report]:
    # A column that is missing reads the blank cell that is put at the end of each row.
    time, mmsi, latitude, longitude, speed, kind, station = (
        next((names.index(name) for name in aliases if name in names), -1) for aliases in COLUMNS.values()
    )
    day_first = names[time] == "timestamp" and bool({"type_of_mobile", "ship_type"} & set(names))
    for number, line in enumerate(itertools.islice(lines, header_line, None), header_line + 1):
        try:
            # Line by line, so that a stray quote cannot swallow the rest of the log.
            cells = (
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                if '"' in line
                else line.split(delimiter)
            )
            cells.append("")
            seconds = _csv_time(cells[time], day_first)
            position = position_of(_number(cells[latitude]), _number(cells[longitude]), _number(cells[speed]))
            report = Report(seconds, int(float(cells[mmsi])), *position, *_kind(cells[kind], cells[station]))
        except (ValueError, IndexError, OverflowError, csv.Error):
            if line.strip(f'{delimiter} "\r\n'):
                complain(number)
            continue
        if math.isnan(seconds) or not 0 <= report.mmsi < 1 << 30:
            complain(number)
        if 0 <= report.mmsi < 1 << 30:
            yield report


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return float(cell.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-") or "nan")


@functools.lru_cache(maxsize=4096)
def _csv_time(cell: str, day_first: bool) -> float:
    """Only the Danish layout is known to put the day first. Any other such date is ambiguous, and is no time."""
    cell = cell.strip()
    try:
        if day_first and (found := DAY_FIRST.match(cell)):
            day, month, year, hour, minute, second = map(int, found.groups())
            return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
        time = datetime.fromisoformat(cell.replace("/", "-"))
    except ValueError:
        return math.nan
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if ":" in cell else math.nan


@functools.lru_cache(maxsize=1024)
def _kind(ship_type: str, station: str) -> tuple[str | None, bool]:
    name = ship_type.strip().casefold()
    try:
        code = int(_number(name))
    except ValueError:
        code = TYPE_NAMES.get(name, 0 if name in ("", "undefined", "unknown") else 99)
    return label_of(code), station.strip().casefold() not in NOT_SHIPS

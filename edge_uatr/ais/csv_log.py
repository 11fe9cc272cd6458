"""AIS as CSV: MarineCadastre's layouts, the Danish Maritime Authority's, and AISdb's."""

import csv
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator

from edge_uatr.ais.report import Complain, Particulars, Report, label_of, particulars_of, position_of, time_in

COLUMNS = {
    "time": ("basedatetime", "base_date_time", "timestamp", "time", "datetime"),
    "mmsi": ("mmsi",),
    "latitude": ("lat", "latitude"),
    "longitude": ("lon", "longitude"),
    "speed": ("sog",),
    "type": ("vesseltype", "vessel_type", "ship_type"),
    "station": ("type_of_mobile", "message_id"),
    "name": ("vesselname", "vessel_name", "name"),
    "length": ("length", "dimension_to_bow", "dim_bow"),
}
REQUIRED = ("mmsi", "latitude", "longitude")
TYPE_NAMES = {"cargo": 70, "tanker": 80, "passenger": 60, "tug": 52, "towing": 31, "towing long/wide": 32}
NOT_SHIPS = {"base station", "aton", "sar airborne", "4", "9", "21"}
CADASTRE_TUGS = (21, 22)
DAY_FIRST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}) (\d\d?)[:.](\d\d)[:.](\d\d)$")


def is_header(names: list[str]) -> bool:
    return all(set(COLUMNS[key]) & set(names) for key in REQUIRED)


def reports(
    lines: Iterable[str], header_line: int, names: list[str], delimiter: str, complain: Complain
) -> Iterator[Report]:
    # A column that is missing reads the blank cell that is put at the end of each row.
    time, mmsi, latitude, longitude, speed, kind, station, ship_name, length = (
        next((names.index(name) for name in aliases if name in names), -1) for aliases in COLUMNS.values()
    )
    day_first = names[time] == "timestamp" and bool({"type_of_mobile", "ship_type"} & set(names))
    is_cadastre = names[time] in ("basedatetime", "base_date_time")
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
            report = Report(
                seconds,
                int(float(cells[mmsi])),
                *position,
                *_kind(cells[kind], cells[station], cells[ship_name], cells[length], is_cadastre),
            )
        except ValueError, IndexError, OverflowError, csv.Error:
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
    if not (day_first and (found := DAY_FIRST.match(cell.strip()))):
        return time_in(cell)
    day, month, year, hour, minute, second = found.groups()
    return time_in(f"{year}-{month:0>2}-{day:0>2} {hour}:{minute}:{second}")


@functools.lru_cache(maxsize=65_536)
def _kind(ship_type: str, station: str, name: str, length: str, is_cadastre: bool) -> tuple[Particulars | None, bool]:
    word = ship_type.strip().casefold()
    try:
        code = int(_number(word))
    except ValueError:
        code = TYPE_NAMES.get(word, 0 if word in ("", "undefined", "unknown") else 99)
    label = "tug" if is_cadastre and code in CADASTRE_TUGS else label_of(code)
    length_m = float(found[0]) if (found := re.search(r"\d+", length)) else None
    return particulars_of(label, name.strip(), length_m), station.strip().casefold() not in NOT_SHIPS

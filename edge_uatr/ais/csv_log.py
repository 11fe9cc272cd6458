"""Reading AIS reports from a CSV in the layouts of MarineCadastre, the Danish Maritime Authority or AISdb."""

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
"""Each field of a report may have any of these column names. `reports` relies on the order of the fields."""
REQUIRED = ("mmsi", "latitude", "longitude")
TYPE_NAMES = {"cargo": 70, "tanker": 80, "passenger": 60, "tug": 52, "towing": 31, "towing long/wide": 32}
"""Some logs give a ship's type as a word. These are the AIS type codes that the words stand for."""
NOT_SHIPS = {"base station", "aton", "sar airborne", "4", "9", "21"}
"""These values of the station column mark a base station, an aid to navigation or a search-and-rescue aircraft, by name
or by AIS message number.
"""
CADASTRE_TUGS = (21, 22)
"""In MarineCadastre's files, these type codes also mean a tug."""
DAY_FIRST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}) (\d\d?)[:.](\d\d)[:.](\d\d)$")


def is_header(names: list[str]) -> bool:
    return all(set(COLUMNS[key]) & set(names) for key in REQUIRED)


def reports(
    lines: Iterable[str], header_line: int, names: list[str], delimiter: str, complain: Complain
) -> Iterator[Report]:
    """Yield a report for each row after line `header_line`, and call `complain` for each row that is bad.

    `names` are the header's column names. A row whose time cannot be read counts as bad, but is still yielded, with NaN
    as its time.
    """
    # A missing column gets the index -1, which reads the blank cell that is appended to each row.
    time, mmsi, latitude, longitude, speed, kind, station, ship_name, length = (
        next((names.index(name) for name in aliases if name in names), -1) for aliases in COLUMNS.values()
    )
    day_first = names[time] == "timestamp" and bool({"type_of_mobile", "ship_type"} & set(names))
    is_cadastre = names[time] in ("basedatetime", "base_date_time")
    for number, line in enumerate(itertools.islice(lines, header_line, None), header_line + 1):
        try:
            # Each line is parsed alone, so that a stray quote cannot swallow the rest of the log.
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
                *_ship_details(cells[kind], cells[station], cells[ship_name], cells[length], is_cadastre),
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
    """Return a cell's time in seconds since 1970, or NaN.

    Only the Danish layout is known to put the day first. In any other layout, a date that ends with the year is
    ambiguous and gives NaN.
    """
    if not (day_first and (found := DAY_FIRST.match(cell.strip()))):
        return time_in(cell)
    day, month, year, hour, minute, second = found.groups()
    return time_in(f"{year}-{month:0>2}-{day:0>2} {hour}:{minute}:{second}")


@functools.lru_cache(maxsize=65_536)
def _ship_details(
    ship_type: str, station: str, name: str, length: str, is_cadastre: bool
) -> tuple[Particulars | None, bool]:
    """Return the particulars that these cells give, and whether the sender is a ship."""
    word = ship_type.strip().casefold()
    try:
        code = int(_number(word))
    except ValueError:
        code = TYPE_NAMES.get(word, 0 if word in ("", "undefined", "unknown") else 99)
    label = "tug" if is_cadastre and code in CADASTRE_TUGS else label_of(code)
    length_m = float(found[0]) if (found := re.search(r"\d+", length)) else None
    return particulars_of(label, name.strip(), length_m), station.strip().casefold() not in NOT_SHIPS

"""Reading AIS logs: NMEA with times, MarineCadastre's two layouts, and the Danish Maritime Authority's."""

import csv
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TextIO

from pyais.exceptions import AISBaseException
from pyais.messages import AISSentence

from edge_uatr.core.manifest import VESSEL
from edge_uatr.errors import UatrError
from edge_uatr.lab import table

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
SHIP_MESSAGES = {1, 2, 3, 5, 18, 19, 24, 27}
NO_SPEED_KNOTS = 102.2
MOST_FRAGMENTS = 1000

SENTENCE = re.compile(r"![A-Z]{2}VD[MO],[^*]*\*[0-9A-Fa-f]{2}")
EPOCH = re.compile(r"(?<![\w.])(\d{10})(\d{3}|\.\d+)?(?![\w.])")
TAG_BLOCK_TIME = re.compile(r"[\\,]c:(\d{10})(\d{3}|\.\d+)?[,*]")
GATEHOUSE = re.compile(r"\$PGHP,1" + r",(\d{1,4})" * 7)
DAY_FIRST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}) (\d\d?)[:.](\d\d)[:.](\d\d)$")


class Report(NamedTuple):
    """Whatever one line says. NaN stands for "not given"."""

    time: float
    mmsi: int
    latitude: float
    longitude: float
    knots: float
    label: str | None
    is_ship: bool = True


def label_of(ship_type: int) -> str | None:
    """Our label for an AIS ship type, or None for "not available"."""
    if ship_type in (31, 32, 52):
        return "tug"
    return {6: "passenger", 7: "cargo", 8: "tanker"}.get(ship_type // 10, VESSEL) if ship_type else None


class Log:
    """One file's reports, streamed. Bad lines are counted and skipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.bad_lines = 0
        self.first_bad_line = 0

    def __iter__(self) -> Iterator[Report]:
        timed = untimed = 0
        try:
            # One garbled byte from a radio must cost a line, and not the log.
            with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                for report in self._reports(file):
                    if math.isnan(report.time):
                        untimed += 1
                    else:
                        timed += 1
                    yield report
        except OSError as error:
            raise UatrError(f"cannot read {self.path}: {error.strerror}.") from error
        if untimed and not timed:
            raise UatrError(
                f"{self.path} has no times that can be read. NMEA needs tag blocks, Gatehouse lines or an epoch on "
                "each line; a CSV needs times like 2023-01-11T00:00:00."
            )
        if not timed:
            raise UatrError(
                f"{self.path} holds no AIS reports that can be read. Give NMEA or a CSV, unpacked and saved as UTF-8."
            )

    def _reports(self, file: TextIO) -> Iterator[Report]:
        opening = list(itertools.islice(file, table.MAX_TITLE_LINES))
        lines = itertools.chain(opening, file)
        header = table.find_header(opening, lambda names: all(set(COLUMNS[key]) & set(names) for key in REQUIRED))
        return self._csv(lines, *header) if header else self._nmea(lines)

    def _bad(self, line: int) -> None:
        self.bad_lines += 1
        self.first_bad_line = self.first_bad_line or line

    def _csv(self, lines: Iterable[str], header_line: int, names: list[str], delimiter: str) -> Iterator[Report]:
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
                position = _position(_number(cells[latitude]), _number(cells[longitude]), _number(cells[speed]))
                report = Report(seconds, int(float(cells[mmsi])), *position, *_kind(cells[kind], cells[station]))
            except (ValueError, IndexError, OverflowError, csv.Error):
                if line.strip(f'{delimiter} "\r\n'):
                    self._bad(number)
                continue
            if math.isnan(seconds) or not 0 <= report.mmsi < 1 << 30:
                self._bad(number)
            if 0 <= report.mmsi < 1 << 30:
                yield report

    def _nmea(self, lines: Iterable[str]) -> Iterator[Report]:
        fragments: dict[tuple[int | None, str, int], tuple[float, list[AISSentence]]] = {}
        wrapped_time = math.nan
        for number, line in enumerate(lines, 1):
            try:
                if gatehouse := GATEHOUSE.search(line):
                    year, month, day, hour, minute, second, ms = map(int, gatehouse.groups())
                    wrapped_time = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() + ms / 1000
                    continue
                if not (found := SENTENCE.search(line)):
                    # Other sentences, such as a GPS fix, belong in a log.
                    if line.strip() and not re.search(r"\$[A-Z]{4,6},", line):
                        self._bad(number)
                    continue
                seconds, wrapped_time = (_line_time(line[: found.start()], line[found.end() :], wrapped_time), math.nan)
                if not (sentence := AISSentence(found[0].encode())).is_valid:
                    raise ValueError("wrong checksum")
                key, parts = (sentence.seq_id, sentence.channel, sentence.frag_cnt), [sentence]
                if sentence.frag_num > 1:
                    seconds, earlier = fragments.pop(key)
                    parts = [*earlier, sentence]
                if len(parts) != sentence.frag_num or len(fragments) > MOST_FRAGMENTS:
                    fragments.clear()
                    raise ValueError("a fragment is missing")
                if len(parts) < sentence.frag_cnt:
                    fragments[key] = seconds, parts
                else:
                    yield _decoded(AISSentence.assemble_from_iterable(parts), seconds)
            except (AISBaseException, ValueError, KeyError, TypeError):
                self._bad(number)


def _decoded(sentence: AISSentence, seconds: float) -> Report:
    message = sentence.decode()
    values = (getattr(message, name, None) for name in ("lat", "lon", "speed"))
    position = _position(*(math.nan if value is None else float(value) for value in values))
    # VDO is the receiver's own transponder, which on a buoy is the buoy.
    is_ship = sentence.ais_id in SHIP_MESSAGES and sentence.type != "VDO"
    return Report(seconds, int(message.mmsi), *position, label_of(int(getattr(message, "ship_type", 0) or 0)), is_ship)


def _line_time(before: str, after: str, otherwise: float) -> float:
    found = TAG_BLOCK_TIME.search(before) or EPOCH.search(before.partition("\\")[0]) or EPOCH.search(after)
    return float(f"{found[1]}.{(found[2] or '0').lstrip('.')}") if found else otherwise


def _position(latitude: float, longitude: float, knots: float) -> tuple[float, float, float]:
    """AIS says "not available" with 91, 181 and 102.3."""
    knots = knots if 0 <= knots < NO_SPEED_KNOTS else math.nan
    return (
        (latitude, longitude, knots) if abs(latitude) <= 90 and abs(longitude) <= 180 else (math.nan, math.nan, knots)
    )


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

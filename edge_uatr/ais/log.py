"""Reading an AIS log file, which may be NMEA or CSV, and plain or compressed."""

import gzip
import io
import itertools
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path
from typing import IO

from edge_uatr.ais import csv_log, nmea
from edge_uatr.ais.report import Report
from edge_uatr.common import csv_reader
from edge_uatr.common.errors import UatrError

OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".zst": zstd.open}
PACKED = (*OPENERS, ".zip")
"""A file with one of these suffixes is compressed, so it cannot be read from the middle."""
NEW_LOG_BYTES = 1000
"""A log that is shorter than this may be newly begun, so it is no error if the log holds no reports yet."""
READ_ERRORS = OSError, EOFError, zipfile.BadZipFile, zlib.error, zstd.ZstdError, RuntimeError


class AisLog:
    """Streams the reports of one log file. Bad lines are counted and skipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.bad_lines = 0
        self.first_bad_line = 0

    def __iter__(self) -> Iterator[Report]:
        """Yield the reports of the whole file. Raise `UatrError` if no report has a time."""
        try:
            yield from self._requiring_times(report for file in _texts_in(self.path) for report in self._reports(file))
        except READ_ERRORS as error:
            raise UatrError(f"cannot read {self.path}: {getattr(error, 'strerror', None) or error}.") from error

    def between(self, start: int, end: int) -> Iterator[Report]:
        """Yield the reports in the lines from byte `start` up to byte `end`. The file must not be compressed."""
        with self.path.open("rb") as file:
            opening = [_text(line) for line in itertools.islice(file, csv_reader.MAX_TITLE_LINES)]
            header = csv_reader.find_header(opening, csv_log.is_header)
            file.seek(start)
            lines = map(_text, iter(lambda: file.readline(max(0, end - file.tell())), b""))
            if header:
                reports = csv_log.reports(lines, 0 if start else header[0], *header[1:], self._count_bad_line)
            else:
                reports = nmea.reports(lines, self._count_bad_line)
            # A log that has only just been begun may hold nothing but its header.
            yield from reports if start or end < NEW_LOG_BYTES else self._requiring_times(reports)

    def _requiring_times(self, reports: Iterator[Report]) -> Iterator[Report]:
        """Pass the reports on, and raise `UatrError` at the end if none of them had a time."""
        timed = untimed = 0
        for report in reports:
            if math.isnan(report.time):
                untimed += 1
            else:
                timed += 1
            yield report
        if untimed and not timed:
            raise UatrError(
                f"{self.path} has no times that can be read. NMEA needs tag blocks, Gatehouse lines or a time on "
                "each line, year first; a CSV needs times like 2023-01-11T00:00:00."
            )
        if not timed:
            raise UatrError(
                f"{self.path} holds no AIS reports that can be read. Give NMEA or a CSV in UTF-8, uncompressed "
                "or as .gz, .zst or .zip."
            )

    def _reports(self, file: IO[str]) -> Iterator[Report]:
        opening = list(itertools.islice(file, csv_reader.MAX_TITLE_LINES))
        lines = itertools.chain(opening, file)
        header = csv_reader.find_header(opening, csv_log.is_header)
        return (
            csv_log.reports(lines, *header, self._count_bad_line)
            if header
            else nmea.reports(lines, self._count_bad_line)
        )

    def _count_bad_line(self, line: int) -> None:
        self.bad_lines += 1
        self.first_bad_line = self.first_bad_line or line


def _text(line: bytes) -> str:
    return line.decode("utf-8-sig", "replace")


def _texts_in(path: Path) -> Iterator[IO[str]]:
    """Open the log as text, or each log in turn if the file is a zip archive.

    Bytes that are not UTF-8 are replaced, so that a byte garbled by the radio costs one line and not the whole log.
    """
    if path.suffix.lower() != ".zip":
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not (member.is_dir() or Path(member.filename).name.startswith(".")):
                with io.TextIOWrapper(archive.open(member), "utf-8-sig", "replace") as text:
                    yield text

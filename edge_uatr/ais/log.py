"""Reading an AIS log, of whichever kind it is."""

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
BEGUN_BYTES = 1000
READ_ERRORS = OSError, EOFError, zipfile.BadZipFile, zlib.error, zstd.ZstdError, RuntimeError


class AisLog:
    """One file's reports, streamed. Bad lines are counted and skipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.bad_lines = 0
        self.first_bad_line = 0

    def __iter__(self) -> Iterator[Report]:
        """The reports of the whole file. It raises `UatrError` if none of them has a time."""
        try:
            yield from self._checked(report for file in _texts_in(self.path) for report in self._reports(file))
        except READ_ERRORS as error:
            raise UatrError(f"cannot read {self.path}: {getattr(error, 'strerror', None) or error}.") from error

    def between(self, start: int, end: int) -> Iterator[Report]:
        """The reports in the lines that begin between these two bytes of a file that is not packed."""
        with self.path.open("rb") as file:
            opening = [_text(line) for line in itertools.islice(file, csv_reader.MAX_TITLE_LINES)]
            header = csv_reader.find_header(opening, csv_log.is_header)
            file.seek(start)
            lines = map(_text, iter(lambda: file.readline(max(0, end - file.tell())), b""))
            if header:
                reports = csv_log.reports(lines, 0 if start else header[0], *header[1:], self._bad)
            else:
                reports = nmea.reports(lines, self._bad)
            # A log that has only just been begun may hold nothing but its header.
            yield from reports if start or end < BEGUN_BYTES else self._checked(reports)

    def _checked(self, reports: Iterator[Report]) -> Iterator[Report]:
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
                f"{self.path} holds no AIS reports that can be read. Give NMEA or a CSV in UTF-8, as it is, "
                "or as .gz, .zst or .zip."
            )

    def _reports(self, file: IO[str]) -> Iterator[Report]:
        opening = list(itertools.islice(file, csv_reader.MAX_TITLE_LINES))
        lines = itertools.chain(opening, file)
        header = csv_reader.find_header(opening, csv_log.is_header)
        return csv_log.reports(lines, *header, self._bad) if header else nmea.reports(lines, self._bad)

    def _bad(self, line: int) -> None:
        self.bad_lines += 1
        self.first_bad_line = self.first_bad_line or line


def _text(line: bytes) -> str:
    return line.decode("utf-8-sig", "replace")


def _texts_in(path: Path) -> Iterator[IO[str]]:
    """The log, or each log in an archive. One garbled byte from a radio must cost a line, and not the log."""
    if path.suffix.lower() != ".zip":
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not (member.is_dir() or Path(member.filename).name.startswith(".")):
                with io.TextIOWrapper(archive.open(member), "utf-8-sig", "replace") as text:
                    yield text

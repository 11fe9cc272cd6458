"""AIS log files, which a receiver may still be writing, or someone may replace."""

import logging
import math
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_uatr.ais.log import AisLog
from edge_uatr.ais.report import Report
from edge_uatr.ais.tracks import AisStore
from edge_uatr.common.errors import UatrError

REST = 8
"""How many times as long as the reading took before it is done again."""
CHUNK_BYTES = 1 << 20

log = logging.getLogger(__name__)


@dataclass
class _Reading:
    """What a log held when it was read."""

    size: int = 0
    checksum: int = 0
    first: float = math.inf
    last: float = -math.inf

    def reports(self, path: Path) -> Iterator[Report]:
        self.size = path.stat().st_size
        self.checksum = _checksum(path, self.size)
        for report in AisLog(path):
            self.first, self.last = min(self.first, report.time), max(self.last, report.time)
            yield report

    def is_corrected_by(self, path: Path) -> bool:
        """Whether the file now tells of the same times in other words. One that has grown, or was rotated, does not."""
        if _checksum(path, self.size) == self.checksum:
            return False
        return any(self.first < report.time < self.last for report in AisLog(path))


class Logs:
    """Reads each log into the store whenever it has changed."""

    def __init__(self, paths: Sequence[Path], store: AisStore) -> None:
        self.problems: dict[Path, str] = {}
        self._store, self._readings = store, {path: _Reading() for path in paths}
        self._signatures: dict[Path, tuple[int, int]] = {}
        self._due_s = 0.0

    def __bool__(self) -> bool:
        return bool(self._readings)

    def start_over(self) -> None:
        self._signatures.clear()
        self._due_s = 0

    def read_if_due(self) -> None:
        if (started_s := time.monotonic()) < self._due_s:
            return
        for path in self._readings:
            try:
                self._read(path)
            except (UatrError, OSError) as error:
                if path not in self.problems:
                    log.warning("%s", error)
                self.problems[path] = str(error)
        self._due_s = started_s + REST * (time.monotonic() - started_s)

    def _read(self, path: Path) -> None:
        if (signature := (path.stat().st_size, path.stat().st_mtime_ns)) == self._signatures.get(path):
            return
        self._signatures[path] = signature
        if (before := self._readings[path]).is_corrected_by(path):
            # The store does not know which log a report is from, so the others are read again too.
            self._store.forget(before.first, before.last)
            self._signatures = {path: signature}
        self._readings[path] = reading = _Reading()
        self._store.add(reading.reports(path))
        self.problems.pop(path, None)


def _checksum(path: Path, size: int) -> int:
    """Of the file's first `size` bytes."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(min(CHUNK_BYTES, size - file.tell())):
            checksum = zlib.crc32(chunk, checksum)
    return checksum

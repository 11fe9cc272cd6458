"""Following AIS log files, which a receiver may still be writing, or may rotate."""

import logging
import math
import time
import zlib
from collections.abc import Sequence
from copy import replace
from pathlib import Path

import msgspec

from edge_uatr.ais.log import PACKED, AisLog
from edge_uatr.ais.sources import Source
from edge_uatr.ais.store import AisStore, DamagedStoreError
from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import decoded

REST = 8
"""After the logs have been read, they are left alone for this many times as long as the reading took."""
CHECKED_BYTES = 4096
"""A checksum covers this many bytes at each end of what has been read, to tell a grown file from a replaced one."""
UNFINISHED_S = 5.0
"""A last line without a line end may be half written, and is read only once the file is unchanged for this long."""

log = logging.getLogger(__name__)


class _Bookmark(msgspec.Struct):
    """How far a log has been read. The bookmark is kept in the AIS store, so that a restart reads on from there."""

    source: Source
    offset: int = 0
    checksum: int = 0
    """The checksum covers the first bytes of the file, and the last bytes before `offset`."""
    modified_ns: int = 0
    forgotten_until: float = 0
    """The store no longer holds this log's reports from before this time."""


class Logs:
    """A reader that adds each log's new lines to the AIS store.

    A file that has been replaced is read from its start.
    """

    def __init__(self, paths: Sequence[Path], store: AisStore) -> None:
        self.problems: dict[Path, str] = {}
        self._store, self._due_s, notes = store, 0.0, store.notes()
        self._bookmarks = {
            path: decoded(notes.get(str(path), b""), _Bookmark) or _Bookmark(Source(str(path), is_log=True))
            for path in (each.absolute() for each in paths)
        }

    @property
    def sources(self) -> list[Source]:
        return [bookmark.source for bookmark in self._bookmarks.values()]

    def start_over(self, needed_from: float = -math.inf) -> bool:
        """Have logs read again from their start, and return whether there are any such logs.

        By default all logs are read again. With `needed_from`, a log is read again only if the store has forgotten its
        reports of that time.
        """
        again = [path for path, bookmark in self._bookmarks.items() if needed_from < bookmark.forgotten_until]
        for path in again:
            self._save(path, _Bookmark(self._bookmarks[path].source))
            self._due_s = 0
        return bool(again)

    def note_forgotten(self, until: float) -> None:
        for path, bookmark in self._bookmarks.items():
            if (bookmark.source.first or math.inf) < until:
                self._save(path, replace(bookmark, forgotten_until=until))

    def read_if_due(self) -> None:
        if (started_s := time.monotonic()) < self._due_s:
            return
        for path in self._bookmarks:
            try:
                self._read(path)
            except DamagedStoreError:
                raise
            except (UatrError, OSError) as error:
                if path not in self.problems:
                    log.warning("%s", error)
                self.problems[path] = str(error)
        self._due_s = started_s + REST * (time.monotonic() - started_s)

    def _read(self, path: Path) -> None:
        mark, status, is_packed = self._bookmarks[path], path.stat(), path.suffix.lower() in PACKED
        end = status.st_size
        if not is_packed and time.time() - status.st_mtime < UNFINISHED_S:
            end = _end_of_last_line(path, end)
        if (end, status.st_mtime_ns) == (mark.offset, mark.modified_ns):
            return
        has_grown = not is_packed and mark.offset < end and _checksum(path, mark.offset) == mark.checksum
        start, reader, source = mark.offset if has_grown else 0, AisLog(path), mark.source
        if not start:
            source.reports = source.bad_lines = 0
        checksum = _checksum(path, end)
        if end:
            self._store.add(source.counted(reader if is_packed else reader.between(start, end)), source.name)
        source.bad_lines += reader.bad_lines
        self._save(path, _Bookmark(source, end, checksum, status.st_mtime_ns, mark.forgotten_until if start else 0))
        self.problems.pop(path, None)

    def _save(self, path: Path, bookmark: _Bookmark) -> None:
        self._store.note(str(path), msgspec.json.encode(bookmark))
        self._bookmarks[path] = bookmark


def _end_of_last_line(path: Path, size: int) -> int:
    with path.open("rb") as file:
        start = file.seek(max(0, size - CHECKED_BYTES))
        return start + file.read(size - start).rfind(b"\n") + 1


def _checksum(path: Path, offset: int) -> int:
    with path.open("rb") as file:
        first = file.read(count := min(offset, CHECKED_BYTES))
        file.seek(offset - count)
        return zlib.crc32(first + file.read(count))

"""The folder of a node's recording: the names of its files, the times that they hold, and its quota."""

import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import soundfile

from edge_uatr.node.config import Config

STAMP = re.compile(r"_(\d{8}T\d{6}\.\d{3}Z)\.flac$")
SPARE_MB = 100.0
"""The recording leaves this much of the disk free, beyond the room of the outbox and the clips."""
UNKNOWN_LENGTH = 1 << 60


class RecordedFile(NamedTuple):
    """One file of the recording. Its times are in seconds since 1970."""

    path: Path
    start: float
    end: float
    sample_rate: int


class RecordingFiles:
    """Names the files, finds them again, and deletes the oldest. It touches no file of any other name."""

    def __init__(self, config: Config) -> None:
        assert config.recording
        self.folder, self.quota_bytes = config.state / "recording", config.recording.quota_mb * 1e6
        self._config = config

    def path_for(self, start: datetime) -> Path:
        return self.folder / f"{self._config.node}_{start:%Y%m%dT%H%M%S}.{start.microsecond // 1000:03}Z.flac"

    def starts(self) -> dict[Path, datetime]:
        """When each file begins, the earliest first."""
        stamps = ((found[1], path) for path in self.folder.glob("*.flac") if (found := STAMP.search(path.name)))
        return {path: datetime.fromisoformat(stamp) for stamp, path in sorted(stamps)}

    def between(self, start: float, end: float, longest_s: float) -> Iterator[RecordedFile]:
        """The readable files that hold some of this time. No file lasts over `longest_s`."""
        earliest = datetime.fromtimestamp(start, UTC) - timedelta(seconds=longest_s)
        for path, begins in self.starts().items():
            if (
                begins >= earliest
                and begins.timestamp() < end
                and (file := examined(path, begins))
                and file.end > start
            ):
                yield file

    def make_room(self, size_bytes: float, newest: Collection[Path]) -> bool:
        """Delete the oldest files until one of this size fits. Return False if it cannot.

        The files in `newest` go last, whatever their names say: the clock may have been wrong when they were named.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        sizes = {path: _size_of(path) for path in sorted(self.starts(), key=lambda path: path in newest)}
        used = sum(sizes.values())
        allowed = min(self.quota_bytes, used + shutil.disk_usage(self.folder).free - self._reserved_bytes())
        if allowed < size_bytes:
            # Deleting the whole recording would not help, and may be the loss of a season.
            return False
        for path, size in sizes.items():
            if used + size_bytes <= allowed:
                break
            path.unlink(missing_ok=True)
            used -= size
        return True

    def _reserved_bytes(self) -> float:
        """The room that the outbox and the clips may still come to need, and some to spare."""
        config = self._config
        outbox = config.link.outbox_mb * 1e6 - _size_of(config.state / "outbox.db")
        clips = config.clips.quota_mb * 1e6 - sum(map(_size_of, config.state.glob("clips/*"))) if config.clips else 0
        return max(0, outbox) + max(0, clips) + SPARE_MB * 1e6


def examined(path: Path, start: datetime) -> RecordedFile | None:
    """Return None for a file that a power cut has left without any audio."""
    with suppress(OSError, soundfile.SoundFileError), path.open("rb") as file, soundfile.SoundFile(file) as flac:
        if 0 < flac.frames < UNKNOWN_LENGTH:
            begins = start.timestamp()
            return RecordedFile(path, begins, begins + flac.frames / flac.samplerate, flac.samplerate)
    return None


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0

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

START_IN_NAME = re.compile(r"_(\d{8}T\d{6}\.\d{3}Z)\.flac$")
"""This pattern matches the end of a recorded file's name, and captures the time at which the audio starts."""
SPARE_MB = 100.0
"""The recording leaves this much of the disk free, in addition to the room reserved for the outbox and the clips."""
UNKNOWN_LENGTH = 1 << 60
"""libsndfile reports more frames than this for a FLAC file whose header states no length."""


class RecordedFile(NamedTuple):
    """One file of the recording. Its times are in seconds since 1970."""

    path: Path
    start: float
    end: float
    sample_rate: int


class RecordingFiles:
    """Names the recording's files, finds them again, and deletes the oldest. Files named otherwise are left alone."""

    def __init__(self, config: Config) -> None:
        assert config.recording
        self.folder, self.quota_bytes = config.state / "recording", config.recording.quota_mb * 1e6
        self._config = config

    def path_for(self, start: datetime) -> Path:
        return self.folder / f"{self._config.node}_{start:%Y%m%dT%H%M%S}.{start.microsecond // 1000:03}Z.flac"

    def starts(self) -> dict[Path, datetime]:
        """Return the start time of each file, as its name gives it, with the earliest file first."""
        stamps = ((found[1], path) for path in self.folder.glob("*.flac") if (found := START_IN_NAME.search(path.name)))
        return {path: datetime.fromisoformat(stamp) for stamp, path in sorted(stamps)}

    def between(self, start: float, end: float, longest_s: float) -> Iterator[RecordedFile]:
        """Yield the readable files that hold audio between `start` and `end`, which are in seconds since 1970.

        `longest_s` is the most that any file lasts, so files that start earlier than that before `start` are not
        opened.
        """
        earliest = datetime.fromtimestamp(start, UTC) - timedelta(seconds=longest_s)
        for path, begins in self.starts().items():
            if (
                begins >= earliest
                and begins.timestamp() < end
                and (file := read_header(path, begins))
                and file.end > start
            ):
                yield file

    def make_room(self, size_bytes: float, newest: Collection[Path]) -> bool:
        """Delete the oldest files until a new one of `size_bytes` fits. Return False if it cannot be made to fit.

        The files in `newest` are deleted last, whatever their names say: the clock may have been wrong when they were
        named.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        sizes = {path: _size_of(path) for path in sorted(self.starts(), key=lambda path: path in newest)}
        used = sum(sizes.values())
        allowed = min(self.quota_bytes, used + shutil.disk_usage(self.folder).free - self._reserved_bytes())
        if allowed < size_bytes:
            # Even deleting every file would not make room, so nothing is deleted.
            return False
        for path, size in sizes.items():
            if used + size_bytes <= allowed:
                break
            path.unlink(missing_ok=True)
            used -= size
        return True

    def _reserved_bytes(self) -> float:
        """Return how much the outbox and the clips may still grow, plus `SPARE_MB`."""
        config = self._config
        outbox = config.link.outbox_mb * 1e6 - _size_of(config.state / "outbox.db")
        clips = config.clips.quota_mb * 1e6 - sum(map(_size_of, config.state.glob("clips/*"))) if config.clips else 0
        return max(0, outbox) + max(0, clips) + SPARE_MB * 1e6


def read_header(path: Path, start: datetime) -> RecordedFile | None:
    """Read a file's length and sample rate. Return None if the file is unreadable or holds no audio."""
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

"""Keeping all that a node hears, as FLAC files that follow each other without a gap."""

import logging
import math
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import soundfile

from edge_uatr.audio.growing_flac import GrowingFlac
from edge_uatr.core.messages.builder import Stamp
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.disk_worker import DiskWorker
from edge_uatr.node.sound.latest_audio import Excerpt
from edge_uatr.node.sound.recording_files import RecordingFiles, read_header

FILE_S = 300
"""Each file holds this much audio, unless the audio breaks off or the quota is small."""
FEWEST_FILES = 8
"""Files are made short enough for this many to fit the quota, so that deleting one loses only a small part."""
MOST_BYTES_PER_SAMPLE = 3.03
"""A sample takes at most this much room in a file: 24 bits that do not compress, and FLAC's own overhead."""
SYNC_EVERY_S = 2.5
"""The open file is flushed to the disk at most this often. A power cut loses what came after the last flush."""
FIRST_SECONDS_BYTES = 4_000_000
"""A file that is larger than this holds more than its first seconds, and is kept even if it cannot be read."""
RETRY_S = 30.0
"""After a failed write, this much audio is skipped before writing is tried again."""
CLOCK_STEP_S = 1.0
"""Once the clock is synchronised, a file is renamed if the time in its name is wrong by more than this."""
ALARM_HOLD_S = 3600.0
"""After audio has been dropped because the disk was too slow, the alarm stays up this long."""

log = logging.getLogger(__name__)


class Recording:
    """Writes the recording's files.

    The main thread calls `push` and reads `problem`. Every other method runs on the disk worker's thread.
    """

    def __init__(self, config: Config, disk: DiskWorker, clock: Clock) -> None:
        self.files = RecordingFiles(config)
        self._disk, self._clock = disk, clock
        self._write_problem: str | None = None
        self._dropped_s = self._flushed_s = self._retry_s = -math.inf
        self._open: GrowingFlac | None = None
        self._rate, self._end_s, self._file_length = 0, 0.0, 0
        self._offsets_s: dict[Path, float] = {}
        """The offset at which each file of this run starts, the oldest first."""
        self._misdated: set[Path] = set()
        """The files that were named while the clock was not synchronised."""
        disk.submit(self._remove_empty_file)

    @property
    def problem(self) -> str | None:
        """Why audio is missing from the recording, as the text of an alarm, or None if all is well."""
        if self._clock.monotonic_s() - self._dropped_s < ALARM_HOLD_S:
            return "the disk was too slow for minutes, so the recording has a hole."
        return self._write_problem

    def push(self, audio: Excerpt, start: Stamp) -> None:
        """Queue audio to be written. `start` is the time of the audio's first sample."""
        if not self._disk.submit(partial(self._write, audio, start), audio.size_bytes):
            self._dropped_s = self._clock.monotonic_s()

    def end_file(self) -> None:
        """Close the open file. Any later audio goes into a new file."""
        flac, self._open = self._open, None
        if flac:
            with suppress(OSError, soundfile.SoundFileError):
                flac.close()

    def _write(self, audio: Excerpt, start: Stamp) -> None:
        """Record the audio, in a new file if it follows a hole. A failure is noted in `problem`, and not raised."""
        if audio.offset_s < self._retry_s:
            return
        if audio.sample_rate != self._rate or abs(audio.offset_s - self._end_s) > 0.5 / self._rate:
            self.end_file()
        self._rate, self._end_s = audio.sample_rate, audio.offset_s + audio.duration_s
        try:
            self._append(audio, start)
            self._write_problem = None
        # soundfile asserts that all samples were written, which fails on a full disk.
        except (OSError, soundfile.SoundFileError, AssertionError) as error:
            self._open, self._retry_s = None, audio.offset_s + RETRY_S
            problem = f"cannot record in {self.files.folder}: {getattr(error, 'strerror', None) or 'a write failed'}."
            if problem != self._write_problem:
                log.warning("%s", problem)
            self._write_problem = problem

    def _append(self, audio: Excerpt, start: Stamp) -> None:
        """Add the audio to the open file, and begin a new file whenever one is full."""
        assert start.time
        if start.clock_synced and self._misdated:
            self._redate(start.time - timedelta(seconds=audio.offset_s))
        samples, done = audio.samples(), 0
        while done < len(samples):
            if not self._open:
                into_s = done / self._rate
                self._open = self._begin_file(start.time + timedelta(seconds=into_s), audio.offset_s + into_s, start)
            piece = samples[done:][: self._file_length - self._open.length]
            self._open.write(piece)
            done += len(piece)
            if self._open.length == self._file_length:
                self.end_file()
            elif self._open.length == len(piece) or self._clock.monotonic_s() - self._flushed_s >= SYNC_EVERY_S:
                self._flushed_s = self._clock.monotonic_s()
                self._open.sync()

    def _begin_file(self, time: datetime, offset_s: float, stamp: Stamp) -> GrowingFlac:
        """Make room for a file whose audio starts at `time` and `offset_s`, and create the file."""
        fitting_s = self.files.quota_bytes / FEWEST_FILES / MOST_BYTES_PER_SAMPLE / self._rate
        self._file_length = self._rate * max(1, min(FILE_S, int(fitting_s)))
        if not self.files.make_room(MOST_BYTES_PER_SAMPLE * self._file_length, newest=self._offsets_s):
            raise OSError(0, "the remaining free space is kept for the outbox and the clips")
        while (oldest := next(iter(self._offsets_s), None)) and not oldest.exists():
            del self._offsets_s[oldest]
            self._misdated.discard(oldest)
        self._offsets_s[path := self.files.path_for(time)] = offset_s
        if not stamp.clock_synced:
            self._misdated.add(path)
        return GrowingFlac(path, self._rate)

    def _redate(self, origin: datetime) -> None:
        """Rename the files that were begun before the clock was set. `origin` is the true time of offset 0."""
        misdated, self._misdated, starts = self._misdated, set(), self.files.starts()
        for path in sorted(misdated & starts.keys()):
            true_start = origin + timedelta(seconds=self._offsets_s[path])
            if abs((true_start - starts[path]).total_seconds()) > CLOCK_STEP_S:
                self._offsets_s[path.rename(self.files.path_for(true_start))] = self._offsets_s.pop(path)

    def _remove_empty_file(self) -> None:
        """Delete the newest file if it holds no audio.

        A power cut in the first seconds of a file leaves it so, and programs that read the recording would report an
        error.
        """
        with suppress(OSError):
            for path, start in list(self.files.starts().items())[-1:]:
                if path.stat().st_size < FIRST_SECONDS_BYTES and not read_header(path, start):
                    path.unlink()

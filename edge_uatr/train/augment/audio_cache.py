"""Decoded audio kept on disk, so that a data set of any size trains in little memory."""

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples, quality
from edge_uatr.data.dataset import Recording

log = logging.getLogger(__name__)


class ScratchFile:
    """A temporary file of float32 values, which are appended once and then read in any order.

    The file vanishes with the process. It is read with `pread`, because the pages of a memory map would count as the
    process's own memory.
    """

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.end = 0

    def append(self, values: Samples) -> None:
        self._file.write(values.tobytes())
        self._file.flush()
        self.end += values.size

    def read(self, start: int, count: int) -> Samples:
        return np.frombuffer(os.pread(self._file.fileno(), 4 * count, 4 * start), np.float32)


class AudioCache:
    """Keeps recordings on disk at the model's sample rate, without their dead or stuck stretches."""

    def __init__(self, folder: Path, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._cache = ScratchFile(folder)
        self._sample_ranges: dict[tuple[Path, float, float | None], range] = {}

    def add(self, recording: Recording) -> None:
        start = self._cache.end
        resampler = soxr.ResampleStream(recording.sample_rate, self.sample_rate, 1, "float32")
        faulty_s = 0.0
        for block in recording.blocks():
            if not (np.abs(block) < quality.LARGEST_SAMPLE).all():
                raise UatrError(f"{recording.path} holds samples that are not finite. Mend or remove it.")
            if len(block) >= recording.sample_rate / 4 and quality.inspect(block)[0]:
                faulty_s += len(block) / recording.sample_rate
            else:
                self._cache.append(resampler.resample_chunk(block))
        if faulty_s:
            log.warning("%s is dead or stuck for %.0f s, which are left out.", recording.name, faulty_s)
        self._cache.append(resampler.resample_chunk(np.empty(0, np.float32), last=True))
        self._sample_ranges[recording.path, recording.start_s, recording.end_s] = range(start, self._cache.end)

    def length(self, recording: Recording) -> int:
        return len(self._sample_range(recording))

    def read(self, recording: Recording, start: int, count: int) -> Samples:
        """Return `count` samples from `start`. A recording that ends too soon is continued by its mirror image."""
        place = self._sample_range(recording)[start : start + count]
        samples = self._cache.read(place.start, len(place))
        return samples if len(place) == count else np.pad(samples, (0, count - len(place)), "reflect")

    def windows(self, recording: Recording, count: int, most: int | None = None) -> Iterator[Samples]:
        """Yield the recording's consecutive windows of `count` samples, or at most `most` of them, evenly spread."""
        starts = range(0, max(1, self.length(recording) - count + 1), count)
        for start in starts[:: -(-len(starts) // most)] if most else starts:
            yield self.read(recording, start, count)

    def add_usable(self, recordings: Sequence[Recording], count: int) -> Iterator[Recording]:
        """Add the recordings; yield those that hold at least half a window of `count` samples."""
        for recording in recordings:
            self.add(recording)
            if self.length(recording) >= count / 2:
                yield recording
            else:
                log.warning("%s is silent, or shorter than half a window: it is left out.", recording.name)

    def _sample_range(self, recording: Recording) -> range:
        return self._sample_ranges[recording.path, recording.start_s, recording.end_s]

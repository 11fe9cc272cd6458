"""A few seconds of each of the ships that the node has lately heard, on which a candidate model is tried."""

import io
import logging
import time
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import soxr

from edge_uatr.common.files import write_atomically
from edge_uatr.core import Samples
from edge_uatr.core.passages.report import Passage
from edge_uatr.node.disk_worker import DiskWorker
from edge_uatr.node.sound.latest_audio import Excerpt, LatestAudio

RATE, LENGTH_S = 16_000, 6
FOLDER = "recent"
KEPT_PASSAGES = 12
CLEAR_DB = 9.0
"""A passage is clear if it rose this far above the quiet. Any model should hear such a ship."""
KEPT_MOMENTS, MOMENT_EVERY_S = 4, 900.0

log = logging.getLogger(__name__)


class TrialAudio:
    """Keeps the loudest moments of the last clear passages as files, and a few moments of any sound in memory."""

    def __init__(self, state: Path, latest: LatestAudio, disk: DiskWorker) -> None:
        self._folder, self._latest, self._disk = state / FOLDER, latest, disk
        self._moments: deque[Samples] = deque(maxlen=KEPT_MOMENTS)
        self._moment_s = 0.0
        self._loudest_s: float | None = None
        self._loudest: Excerpt | None = None

    def follow(self, loudest_s: float | None) -> None:
        """Take the open passage's loudest moment so far. A new one is in the latest audio, or close to it."""
        if loudest_s not in (None, self._loudest_s):
            self._loudest_s, self._loudest = loudest_s, self._latest.last(LENGTH_S)
        if self._latest.end_s - self._moment_s >= MOMENT_EVERY_S:
            self._moment_s = self._latest.end_s
            self._moments.extend(self._present())

    def passage_ended(self, passage: Passage) -> None:
        audio, self._loudest_s, self._loudest = self._loudest, None, None
        if audio and audio.blocks and passage.ending != "ambient" and (passage.rise_db or 0) >= CLEAR_DB:
            self._disk.submit(partial(self._write, audio), audio.size_bytes)

    def moments(self) -> list[Samples]:
        """A few earlier moments and the present one, at `RATE`."""
        return [*self._moments, *self._present()]

    def _present(self) -> list[Samples]:
        audio = self._latest.last(LENGTH_S)
        return [_resampled(audio)] if audio.blocks else []

    def _write(self, audio: Excerpt) -> None:
        np.save(content := io.BytesIO(), _resampled(audio))
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._folder / f"{time.time_ns()}.npy", content.getvalue())
            for path in sorted(self._folder.glob("*.npy"))[:-KEPT_PASSAGES]:
                path.unlink()
        except OSError as error:
            log.warning("Cannot keep a passage's audio in %s: %s.", self._folder, error.strerror)


def recent_passages(state: Path) -> list[Samples]:
    """The audio that `TrialAudio` has kept of passages, at `RATE`. Any thread or process may call this."""
    found = []
    for path in sorted((state / FOLDER).glob("*.npy")):
        with suppress(OSError, ValueError, EOFError):
            found.append(np.load(path))
    return found


def _resampled(audio: Excerpt) -> Samples:
    return np.asarray(soxr.resample(np.concatenate(audio.blocks), audio.sample_rate, RATE), np.float32)

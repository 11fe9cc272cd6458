"""The audio on which a candidate model is tried: a few seconds of each ship that the node has lately heard."""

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
"""Each piece of trial audio is kept at this sample rate, and lasts this long."""
FOLDER = "recent"
"""The audio of passages is kept in the folder of this name, in the node's state folder."""
KEPT_PASSAGES = 12
"""The audio of this many of the latest clear passages is kept."""
CLEAR_DB = 9.0
"""A passage is clear if it rose this far above the quiet. Any model should hear such a ship."""
KEPT_MOMENTS, MOMENT_EVERY_S = 4, 900.0
"""This many pieces of audio are kept in memory, taken this far apart whatever is heard at the time."""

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
        """Keep the latest audio if the open passage has a new loudest moment, or if a periodic moment is due.

        `loudest_s` is the offset of the loudest moment so far. When it changes, the new moment lies in or near the
        latest audio.
        """
        if loudest_s not in (None, self._loudest_s):
            self._loudest_s, self._loudest = loudest_s, self._latest.last(LENGTH_S)
        if self._latest.end_s - self._moment_s >= MOMENT_EVERY_S:
            self._moment_s = self._latest.end_s
            self._moments.extend(self._present_moment())

    def passage_ended(self, passage: Passage) -> None:
        """Write the audio of the passage's loudest moment to a file, if the passage was a clear one of a ship."""
        audio, self._loudest_s, self._loudest = self._loudest, None, None
        if audio and audio.blocks and passage.ending != "ambient" and (passage.rise_db or 0) >= CLEAR_DB:
            self._disk.submit(partial(self._write, audio), audio.size_bytes)

    def moments(self) -> list[Samples]:
        """Return the audio of a few earlier moments and of the present one, at `RATE`."""
        return [*self._moments, *self._present_moment()]

    def _present_moment(self) -> list[Samples]:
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
    """Load the audio that `TrialAudio` has kept of passages, at `RATE`. Any thread or process may call this."""
    found = []
    for path in sorted((state / FOLDER).glob("*.npy")):
        with suppress(OSError, ValueError, EOFError):
            found.append(np.load(path))
    return found


def _resampled(audio: Excerpt) -> Samples:
    return np.asarray(soxr.resample(np.concatenate(audio.blocks), audio.sample_rate, RATE), np.float32)

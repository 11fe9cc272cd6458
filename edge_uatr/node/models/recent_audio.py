"""A few seconds of what the node has lately heard, on which a candidate model is tried."""

import io
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import soxr

from edge_uatr.common.files import write_atomically
from edge_uatr.core import Samples
from edge_uatr.core.passages.report import Passage

RATE, LENGTH_S = 16_000, 6
KEPT_PASSAGES = 12
CLEAR_DB = 9.0
"""A passage is clear if it rose this far above the quiet. Any model should hear such a ship."""
KEPT_MOMENTS, MOMENT_EVERY_S = 4, 900.0

log = logging.getLogger(__name__)


class RecentAudio:
    """The loudest moments of the last clear passages are files, which `model install` on the node reads too."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "recent"
        self._blocks: deque[Samples] = deque()
        self._moments: deque[Samples] = deque(maxlen=KEPT_MOMENTS)
        self._loudest: tuple[float | None, list[Samples], int] = None, [], RATE
        self._rate, self._count, self._since_moment = RATE, 0, 0

    def restart(self, sample_rate: int) -> None:
        self._blocks, self._rate, self._count = deque(), sample_rate, 0

    def push(self, block: Samples) -> None:
        self._blocks.append(block)
        self._count, self._since_moment = self._count + len(block), self._since_moment + len(block)
        while self._count - len(self._blocks[0]) >= LENGTH_S * self._rate:
            self._count -= len(self._blocks.popleft())
        if self._since_moment >= MOMENT_EVERY_S * self._rate:
            self._since_moment = 0
            self._moments.append(_resampled(self._blocks, self._rate))

    def follow(self, loudest_s: float | None) -> None:
        """Take the open passage's loudest moment so far. A new one is in the latest audio, or close to it."""
        if loudest_s not in (None, self._loudest[0]):
            self._loudest = loudest_s, list(self._blocks), self._rate

    def passage_ended(self, passage: Passage) -> None:
        (_, blocks, rate), self._loudest = self._loudest, (None, [], RATE)
        if not blocks or passage.ending == "ambient" or (passage.rise_db or 0) < CLEAR_DB:
            return
        np.save(content := io.BytesIO(), _resampled(blocks, rate))
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._folder / f"{time.time_ns()}.npy", content.getvalue())
            for path in sorted(self._folder.glob("*.npy"))[:-KEPT_PASSAGES]:
                path.unlink()
        except OSError as error:
            log.warning("Cannot keep a passage's audio in %s: %s.", self._folder, error.strerror)

    def moments(self) -> list[Samples]:
        """The present, and a few earlier moments, at `RATE`."""
        return [*self._moments, _resampled(self._blocks, self._rate)] if self._blocks else list(self._moments)

    def passages(self) -> list[Samples]:
        """At `RATE`. Any thread or process may call this."""
        found = []
        for path in sorted(self._folder.glob("*.npy")):
            with suppress(OSError, ValueError, EOFError):
                found.append(np.load(path))
        return found


def _resampled(blocks: Sequence[Samples], sample_rate: int) -> Samples:
    return np.asarray(soxr.resample(np.concatenate(blocks)[-LENGTH_S * sample_rate :], sample_rate, RATE), np.float32)

"""Excerpts of recorded ships and sea, from which the changed conditions and the simulated scenes are made."""

from collections.abc import Callable, Sequence

import numpy as np
import soxr

from edge_uatr.core import Samples
from edge_uatr.core.manifest import BACKGROUND
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.scenes import simulate
from edge_uatr.evaluation.scenes.simulate import looped, unit
from edge_uatr.evaluation.scenes.water import RATE

EXCERPT_S = 120
"""An excerpt stops with the block that brings it to this many seconds."""

Sea = Callable[[float], Samples]
"""A sea is a function that takes a number of seconds, and returns that much sea noise at unit power."""


def excerpt(recording: Recording, rate: int = RATE) -> Samples:
    """Return about the first `EXCERPT_S` of a recording, resampled to `rate`."""
    blocks: list[Samples] = []
    for block in recording.blocks():
        blocks.append(np.nan_to_num(block, nan=0, posinf=0, neginf=0))
        if sum(map(len, blocks)) >= EXCERPT_S * recording.sample_rate:
            break
    samples: Samples = soxr.resample(np.concatenate(blocks), recording.sample_rate, rate)
    return samples


class Seas:
    """Supplies empty sea to put behind a ship: the data's background recordings, or simulated sea if it has none."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings = [r for r in recordings if r.label == BACKGROUND and r.duration_s >= 3]

    def behind(self, ship: Recording) -> Sea:
        """Return the sea to mix with this ship.

        The random choices are seeded from the ship's audio, so that every model meets the same sea, in whatever order
        the work is done.
        """
        rng = np.random.default_rng([int(ship.fingerprint, 16), round(ship.start_s)])
        if not (seas := self._recordings):
            return lambda seconds: simulate.sound("sea", seconds, rng)
        return lambda seconds: unit(looped(excerpt(seas[rng.integers(len(seas))]), seconds))

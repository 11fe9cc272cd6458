"""The last two hours of a stream, in steps of three seconds. Passages are found and summed up from these steps."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Floats
from edge_uatr.core.levels import BANDS_HZ, Powers

STEP_S = 3
KEPT_STEPS = 2400
"""This many steps make two hours, which is also the longest that a passage can last."""

RANGES_HZ = ((50, 3150), (50, 160), (125, 400), (315, 1000), (800, 3150))
"""Levels are summed over each of these ranges of bands, given by their first and last centres.

Below the ranges lies flow noise, and above them ships make little sound.
"""
WHOLE_RANGE = 0
"""This is the index in `RANGES_HZ` of the range that covers all the others."""
BANDS = BANDS_HZ.index(3150) + 1
"""The ranges need only this many of the lowest decidecade bands."""

_IN_RANGE = np.array([[low <= hz <= high for low, high in RANGES_HZ] for hz in BANDS_HZ[:BANDS]], float)


def range_levels(bands: NDArray[np.floating]) -> Floats:
    """Sum powers `[..., bands]` into levels `[..., ranges]` in dB.

    A band that the audio is too narrow for counts as silent.
    """
    bands = bands[..., :BANDS]
    return np.asarray(10 * np.log10(bands @ _IN_RANGE[: bands.shape[-1]] + 1e-20))


class Step(NamedTuple):
    """Three seconds of sound, and what the model said of the window that held them."""

    offset_s: float
    powers: Powers
    """The mean of `Second.powers` over the step."""
    ship: float
    """The probability of a ship."""
    probabilities: dict[str, float]
    nameable: tuple[str, ...]
    """The types that the model may name in waters that sound like this step."""
    spectrum_db: NDArray[np.float16] | None
    """The window's mean level in each mel band, or None after a change of front end."""


class Steps:
    """Keeps the latest steps and their levels, by their number in the stream. Holes in the audio take no numbers."""

    def __init__(self) -> None:
        self.end = 0
        """The number that the next step gets."""
        self._steps: deque[Step] = deque(maxlen=KEPT_STEPS)
        # Row `i` holds the sum of all levels before step `_base + i`, so that any mean is one subtraction.
        self._sums, self._base = np.zeros((2 * KEPT_STEPS, len(RANGES_HZ))), 0

    @property
    def first(self) -> int:
        """The number of the oldest step that is kept."""
        return self.end - len(self._steps)

    def __getitem__(self, number: int) -> Step:
        return self._steps[number - self.end]

    def between(self, start: int, stop: int) -> list[Step]:
        return [self._steps[index] for index in range(start - self.end, stop - self.end)]

    def append(self, step: Step, levels_db: Floats) -> None:
        if self.end - self._base + 1 == len(self._sums):
            self._sums[: KEPT_STEPS + 1] = self._sums[-KEPT_STEPS - 1 :] - self._sums[-KEPT_STEPS - 1]
            self._base = self.end - KEPT_STEPS
        row = self.end - self._base
        np.add(self._sums[row], levels_db, out=self._sums[row + 1])
        self._steps.append(step)
        self.end += 1

    def forget_spectra(self) -> None:
        """Drop the steps' mel spectra. Call this when the front end changes, because the new one has other bands."""
        self._steps = deque((step._replace(spectrum_db=None) for step in self._steps), KEPT_STEPS)

    def mean(self, start: int, stop: int) -> Floats:
        """Return the mean levels `[ranges]` of the steps from `start` to `stop`, leaving out any that are not kept."""
        start = max(start, self.first)
        return np.asarray((self._sums[stop - self._base] - self._sums[start - self._base]) / (stop - start))

    def latest(self, count: int) -> Floats:
        """Return the mean levels `[ranges]` of the latest `count` steps."""
        return self.mean(self.end - count, self.end)

    def smoothed(self, start: int, stop: int, count: int) -> Floats:
        """Return running means `[rows, ranges]` of the levels of the steps from `start` to `stop`.

        Row `i` is the mean of the `count` steps that begin at `start + i`.
        """
        sums = self._sums[start - self._base : stop - self._base + 1]
        return (sums[count:] - sums[:-count]) / count

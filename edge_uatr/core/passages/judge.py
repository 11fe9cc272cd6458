"""Asks the model whether a rise in the level is a ship, after subtracting the sound from before the rise."""

import math
from collections import deque

import numpy as np

from edge_uatr.core import LogMel
from edge_uatr.core.frontend import front_end
from edge_uatr.core.manifest import Manifest
from edge_uatr.core.passages.rise import what_rose
from edge_uatr.core.passages.steps import Steps
from edge_uatr.core.passages.swells import Swell
from edge_uatr.core.pipeline import Predict
from edge_uatr.core.verdict import probabilities_of, ship_probability


class RiseJudge:
    """Keeps the spectrograms of the latest `count` steps, and runs the network again on the new sound in them."""

    def __init__(self, manifest: Manifest, predict: Predict, count: int) -> None:
        self._manifest, self._predict = manifest, predict
        self._spectrograms: deque[LogMel] = deque(maxlen=count)
        self._verdicts: dict[int, float] = {}

    def push(self, decibels: LogMel) -> None:
        self._spectrograms.append(decibels)

    def average(self, steps: Steps, swell: Swell, count: int) -> float:
        """Return the probability that the new sound is a ship, averaged over the latest `count` steps.

        A step from before the swell began counts as 0.
        """
        risen = range(max(steps.end - min(count, len(self._spectrograms)), swell.foot), steps.end)
        # Each step is judged once, though the trough may move a little from one step to the next.
        self._verdicts = {n: self._verdicts[n] if n in self._verdicts else self.one(steps, swell, n) for n in risen}
        return sum(self._verdicts.values()) / count

    def one(self, steps: Steps, swell: Swell, number: int) -> float:
        """Return the probability that the new sound in the step `number` is a ship.

        The step must be one whose spectrogram is still kept.
        """
        before = steps.between(max(swell.trough.start, steps.first), swell.trough.stop)
        if not (spectra_db := [step.spectrum_db for step in before if step.spectrum_db is not None]):
            return steps[number].ship
        risen = what_rose(self._spectrograms[number - steps.end], np.mean(spectra_db, axis=0, dtype=np.float32))
        logits = self._predict(front_end(self._manifest.front_end).level(risen))
        if not math.isfinite(sum(logits)):
            return 0.0
        return ship_probability(probabilities_of(logits, self._manifest), self._manifest)

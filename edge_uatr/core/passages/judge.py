"""Asking the model whether what rose is a ship."""

import math
from collections import deque

import numpy as np

from edge_uatr.core import LogMel
from edge_uatr.core.frontend import front_end
from edge_uatr.core.manifest import Manifest
from edge_uatr.core.passages.rise import what_rose
from edge_uatr.core.passages.steps import SLOW_STEPS, Steps
from edge_uatr.core.passages.swells import FOOT_DB, Swell
from edge_uatr.core.pipeline import Predict
from edge_uatr.core.verdict import probabilities_of, ship_probability


class Judge:
    """Keeps the spectrograms of the latest `count` steps, and runs the network again on what rose in them."""

    def __init__(self, manifest: Manifest, predict: Predict, count: int) -> None:
        self._manifest, self._predict = manifest, predict
        self._spectrograms: deque[LogMel] = deque(maxlen=count)
        self._verdicts: dict[int, float] = {}

    def push(self, decibels: LogMel) -> None:
        self._spectrograms.append(decibels)

    def average(self, steps: Steps, swell: Swell, count: int) -> float:
        """The mean probability that what rose is a ship, over the latest `count` steps. One that has not risen is 0."""
        first = max(steps.end - min(count, len(self._spectrograms)), swell.trough + SLOW_STEPS // 2)
        levels_db = steps.smoothed(first, steps.end, 1)[:, swell.range].tolist()
        risen = [first + index for index, db in enumerate(levels_db) if db > swell.trough_db + FOOT_DB]
        # Each step is judged once, though the trough may move a little from one step to the next.
        self._verdicts = {n: self._verdicts[n] if n in self._verdicts else self.one(steps, swell, n) for n in risen}
        return sum(self._verdicts.values()) / count

    def one(self, steps: Steps, swell: Swell, number: int) -> float:
        """The probability that what rose, by one of the latest steps, is a ship."""
        before = steps.between(max(swell.trough, steps.first), swell.trough + SLOW_STEPS)
        if not (spectra_db := [step.spectrum_db for step in before if step.spectrum_db is not None]):
            return steps[number].ship
        # Where no ship was heard before, one that is heard now is what rose.
        whole = steps[number].ship if sum(step.ship for step in before) < len(before) / 2 else 0.0
        risen = what_rose(self._spectrograms[number - steps.end], np.mean(spectra_db, axis=0, dtype=np.float32))
        logits = self._predict(front_end(self._manifest.front_end).level(risen))
        if not math.isfinite(sum(logits)):
            return 0.0
        return max(whole, ship_probability(probabilities_of(logits, self._manifest), self._manifest))

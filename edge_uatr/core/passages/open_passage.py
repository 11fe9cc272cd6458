"""Follows one open passage, to tell whether its ship is still heard and whether the passage is over."""

from collections import deque
from dataclasses import dataclass
from enum import Enum

import numpy as np

from edge_uatr.core.passages.report import Ending
from edge_uatr.core.passages.rules import PassageRules
from edge_uatr.core.passages.steps import KEPT_STEPS, STEP_S, Steps
from edge_uatr.core.passages.swells import Swell
from edge_uatr.core.passages.tuning import Tuning

STEPS_AFTER_A_HOLE = 3
"""A passage ends as "quiet" only after this many steps without its ship, so that a hole in the audio cannot end it."""


class Origin(Enum):
    """How a passage came to be opened. The values are for the debug log."""

    SWELL = "a swell rose, and the model heard a ship in what rose"
    ALREADY_THERE = "the audio began with a ship above the quiet"
    NO_HISTORY = "the model heard a ship, at a site that has no history"
    COUNTED_BEFORE = "the node restarted during a passage, which is not reported again"


@dataclass
class OpenPassage:
    """The state of a passage that has started and not yet ended.

    `start`, `stop`, `opened` and `loudest` are step numbers in `steps`. `opened` is where the passage was recognised.
    `bands` is an index into `RANGES_HZ`, and all levels here are measured in that range of bands.
    """

    origin: Origin
    steps: Steps
    rules: PassageRules
    tuning: Tuning
    start: int
    bands: int
    sureness: float
    """The highest value that the averaged probability of a ship has reached."""
    quiet_db: float | None = None
    """The level that the passage's rise is measured from. A site with no history has none."""
    floor_db: float = -np.inf
    """Below this level, the ship has gone."""
    swell: Swell | None = None

    def __post_init__(self) -> None:
        self.opened = self.stop = self.steps.end
        """`stop` follows the last step in which the ship was heard."""
        self.reported_s = self.steps[self.start].offset_s
        """The passage has been reported up to this offset."""
        self.loudest = self.start + int(self.steps.smoothed(self.start, self.stop, 1)[:, self.bands].argmax())
        self._ship_probabilities = deque([self.sureness] * self.rules.average_steps, self.rules.average_steps)

    @property
    def ship_probability(self) -> float:
        """The probability of a ship, averaged over the latest steps."""
        return sum(self._ship_probabilities) / len(self._ship_probabilities)

    def may_be_ambient(self) -> bool:
        """Whether the sound may be the site's own: no ship was heard to arrive, and the level has hardly changed."""
        if self.origin is Origin.SWELL:
            return False
        levels_db = self.steps.smoothed(self.start, self.stop, self.tuning.smoothing_steps)[:, self.bands]
        return bool(len(levels_db) and np.ptp(levels_db) < self.tuning.proof_db)

    def extend(self, ship_probability: float) -> Ending | None:
        """Add the latest step, given the probability of a ship in that step.

        Return the passage's ending if the passage is over, or else None.
        """
        steps, tuning = self.steps, self.tuning
        self._ship_probabilities.append(ship_probability)
        level_db = steps.latest(1)[self.bands]
        if level_db > steps.mean(self.loudest, self.loudest + 1)[self.bands]:
            self.loudest = steps.end - 1
        smoothed_db = steps.mean(max(self.start, steps.end - tuning.smoothing_steps), steps.end)[self.bands]
        is_a_ship = ship_probability > 0.5 and self.ship_probability >= self.rules.close_below
        if is_a_ship and min(level_db, smoothed_db) > self.floor_db:
            self.stop, self.sureness = steps.end, max(self.sureness, self.ship_probability)

        length = steps.end - self.start
        if self._has_gone():
            return "quiet"
        if length == tuning.ambient_steps and self.may_be_ambient():
            return "ambient"
        if length >= KEPT_STEPS - 1 or (length >= tuning.stayed_steps and self._has_held_its_level()):
            return "stayed"
        return None

    def _has_gone(self) -> bool:
        steps, wait_s = self.steps, self.rules.close_after_s
        unheard_s = steps[steps.end - 1].offset_s - steps[self.stop - 1].offset_s
        return unheard_s > wait_s and steps.end - self.stop >= min(STEPS_AFTER_A_HOLE, wait_s / STEP_S)

    def _has_held_its_level(self) -> bool:
        steps, tuning = self.steps, self.tuning
        levels_db = steps.smoothed(steps.end - tuning.stayed_steps, steps.end, tuning.stayed_smoothing_steps)
        return bool(np.ptp(levels_db[:, self.bands]) < tuning.stayed_db)

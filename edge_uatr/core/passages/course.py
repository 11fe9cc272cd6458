"""One passage while it is open: how its level has gone, and whether it is over."""

from dataclasses import dataclass

import numpy as np

from edge_uatr.core.passages import swells
from edge_uatr.core.passages.report import Ending
from edge_uatr.core.passages.steps import KEPT_STEPS, SLOW_STEPS, STEP_S, WHOLE_RANGE, Steps
from edge_uatr.core.passages.swells import Swell

PROOF_DB = 6.0
"""A level that changes by this much has shown that a ship came or went."""
AMBIENT_STEPS = 1800 // STEP_S
STAYED_STEPS, STAYED_DB = 3600 // STEP_S, 4.0
FORGOTTEN_STEPS = 1200 // STEP_S
LEVELLED_STEPS, LEVELLED_DB = 30, 1.0
NEAR_PEAK_DB, NEAR_PEAK_PATIENCE = 3.0, 5
"""While a swell is this near its peak, the model may lose its ship for so many times as long as otherwise."""


@dataclass
class Course:
    """Places in it are the numbers of `steps`, and its levels are those of one `range` of bands."""

    steps: Steps
    start: int
    range: int
    sureness: float
    """The highest that the averaged probability of a ship has been."""
    quiet_db: float | None = None
    """None if the model alone opened it."""
    floor_db: float = -np.inf
    """Below this, its ship has gone."""
    swell: Swell | None = None
    """None if it was not heard to rise."""
    ending: Ending | None = None

    def __post_init__(self) -> None:
        self.opened = self.stop = self.steps.end
        """`stop` follows the last step in which its ship was heard."""
        self.reported_s = self.loudest_s = self.steps[self.start].offset_s
        self._peak = self.start
        self._own_db = self._slow_db = self._peak_db = self._loudest_db = -np.inf
        for number in range(self.start, self.stop):
            self._note_level(number)

    @property
    def is_faint(self) -> bool:
        return self.quiet_db is not None and self._peak_db < self.quiet_db + swells.CLEAR_DB

    def is_followed_by(self, swell: Swell) -> bool:
        """Whether that swell is another ship's, and not more of this one."""
        # One that the model alone opened has no floor for the level to come back to, so its end must do.
        remembered_steps = 0 if self.quiet_db is None else FORGOTTEN_STEPS
        return (
            self.ending == "ambient"
            or (self.ending is not None and swell.trough >= self.stop + remembered_steps)
            or swells.follows_a_dip(self.steps, swell, self.start, self.range, self.floor_db)
            or swells.follows_a_plateau(self.steps, swell, self.opened)
        )

    def trough_before(self, swell: Swell) -> int:
        """The step that parts it from the next ship, whose own bands may have been rising since before this peak."""
        first = swell.trough
        if first < self._peak < self.steps.end - SLOW_STEPS:
            levels_db = self.steps.smoothed(self._peak, self.steps.end, SLOW_STEPS)[:, WHOLE_RANGE]
            first = self._peak + int(levels_db.argmin())
        return first + SLOW_STEPS // 2

    def may_be_ambient(self) -> bool:
        """Whether the model alone opened it, and its level has not yet shown it to be a ship."""
        if self.quiet_db is not None:
            return False
        levels_db = self.steps.smoothed(self.start, self.stop, SLOW_STEPS)[:, self.range]
        return bool(len(levels_db) and np.ptp(levels_db) < PROOF_DB)

    def extend(self, is_heard: bool, sureness: float, close_after_s: float) -> Ending | None:
        """Take the latest step, in which the model may have heard a ship. Return why the passage is over, if it is."""
        steps = self.steps
        self._note_level(steps.end - 1)
        if is_heard and min(self._own_db, self._slow_db) > self.floor_db:
            self.stop, self.sureness = steps.end, max(self.sureness, sureness)
        if self.swell and self._slow_db > self._peak_db - NEAR_PEAK_DB:
            close_after_s *= NEAR_PEAK_PATIENCE
        unheard_s = steps[steps.end - 1].offset_s - steps[self.stop - 1].offset_s
        # After a hole, one step is too little to go by.
        if unheard_s > close_after_s and steps.end - self.stop >= min(3, close_after_s / STEP_S):
            return "quiet"
        if levelled := self._levelled_at():
            self.stop = min(self.stop, levelled)
            return "quiet"
        length = steps.end - self.start
        if length == AMBIENT_STEPS and self.may_be_ambient():
            return "ambient"
        return "stayed" if length >= KEPT_STEPS - 1 or (length >= STAYED_STEPS and self._is_steady()) else None

    def _note_level(self, number: int) -> None:
        self._own_db = float(self.steps.mean(number, number + 1)[self.range])
        self._slow_db = float(self.steps.mean(max(self.start, number + 1 - SLOW_STEPS), number + 1)[self.range])
        if self._own_db > self._loudest_db:
            self.loudest_s, self._loudest_db = self.steps[number].offset_s + STEP_S / 2, self._own_db
        if self._slow_db > self._peak_db:
            self._peak, self._peak_db = number, self._slow_db

    def _levelled_at(self) -> int | None:
        """Where the level stopped falling, if it has. The sea may have risen meanwhile, above the passage's floor."""
        if self._slow_db > self._peak_db - PROOF_DB:
            return None
        steps, count = self.steps, max(LEVELLED_STEPS, (self.steps.end - self._peak) // 4)
        if (first := steps.end - 3 * count) <= self._peak:
            return None
        earlier_db, later_db = steps.mean(first, first + count)[self.range], steps.latest(count)[self.range]
        return first if earlier_db - later_db < LEVELLED_DB else None

    def _is_steady(self) -> bool:
        steps = self.steps
        levels_db = steps.smoothed(steps.end - STAYED_STEPS, steps.end, swells.HELD_STEPS)[:, self.range]
        return bool(np.ptp(levels_db) < STAYED_DB)

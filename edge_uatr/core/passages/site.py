"""What a site sounds like when no ship is passing, learned without labels."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.core.levels import Powers, decibels, percentile, stacked
from edge_uatr.core.passages.steps import STEP_S, range_levels

KEPT_MINUTES = 120
"""The site's quiet is taken from this many of the latest minutes."""
QUIET_PERCENTILE = 20
"""A band's quiet is this percentile of its levels, minute by minute."""
LEAST_MINUTES = 5
"""A site counts as having a history once this many minutes are known."""
HALF_HOUR = 30
"""Half an hour is this many of the history's minutes."""
KEPT_HALF_HOURS = 7 * 48
"""The history keeps the half-hours of one week."""


class SiteHistory:
    """Median levels by decidecade band: the last two hours by the minute, and the last week by the half-hour."""

    def __init__(
        self,
        minutes: Iterable[Sequence[float]] = (),
        half_hours: Iterable[Sequence[float]] = (),
        is_unconfirmed: bool = False,
    ) -> None:
        self.is_unconfirmed = is_unconfirmed
        """Whether the history is from before a restart, across which the gain or the site may have changed."""
        self.minutes: deque[Floats] = deque(map(np.array, minutes), KEPT_MINUTES)
        """Each minute's median levels in dB by band. A minute within a passage is capped at the quiet of that time."""
        self.half_hours: deque[Floats] = deque(map(np.array, half_hours), KEPT_HALF_HOURS)
        """Each half-hour's quiet, in dB by band."""
        self.is_suspended = False
        """Whether learning has been stopped because the node may be deaf."""
        self.quiet_db: Floats | None = None
        """The site's quiet in dB by decidecade band, or None before the first minute."""
        self.quiet_by_range: Floats | None = None
        """The site's quiet in dB for each of the ranges of bands in `RANGES_HZ`."""
        self._steps: list[Powers] = []
        self._in_passage, self._learned = False, 0
        self._update_quiet()

    @property
    def is_known(self) -> bool:
        return len(self.minutes) >= LEAST_MINUTES

    @property
    def has_learned(self) -> bool:
        """Whether the history has learned any minute since it was created or loaded."""
        return self._learned > 0

    def push(self, powers: Powers, in_passage: bool) -> None:
        """Take one step's powers, and learn a minute whenever the steps complete one."""
        self._steps.append(powers)
        self._in_passage |= in_passage
        if len(self._steps) * STEP_S < 60:
            return
        levels_db = decibels(percentile(stacked(self._steps), 50)[1:])
        if self._in_passage and self.quiet_db is not None:
            levels_db = stacked([levels_db, self.quiet_db]).min(axis=0)
        self._steps, self._in_passage = [], False
        self.learn(levels_db)

    def learn(self, minute_db: Floats) -> None:
        if self.is_suspended:
            return
        self.minutes.append(minute_db)
        self._learned += 1
        if self._learned % HALF_HOUR == 0:
            self.half_hours.append(percentile(stacked(self.minutes)[-HALF_HOUR:], QUIET_PERCENTILE))
        self._update_quiet()

    def forget(self) -> None:
        self.minutes.clear()
        self.half_hours.clear()
        self.quiet_db = self.quiet_by_range = None
        self.is_unconfirmed = self.is_suspended = False

    def _update_quiet(self) -> None:
        if self.minutes:
            self.quiet_db = quiet_db = percentile(stacked(self.minutes), QUIET_PERCENTILE)
            self.quiet_by_range = range_levels(10 ** (quiet_db / 10))

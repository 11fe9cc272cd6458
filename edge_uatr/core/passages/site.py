"""What a site sounds like when no ship is passing, learned without labels."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.core.levels import Powers, decibels, percentile, stacked
from edge_uatr.core.passages.steps import STEP_S, range_levels

KEPT_MINUTES = 120
QUIET_PERCENTILE = 20
LEAST_MINUTES = 5
"""With fewer, the site has no history yet."""
LULL_MINUTES, LULL_DB = 3, 2.0


class SiteHistory:
    """The last two hours of median levels, by minute and decidecade band, and the quiet that they give."""

    def __init__(self, minutes: Iterable[Sequence[float]] = ()) -> None:
        self.minutes: deque[Floats] = deque(map(np.array, minutes), KEPT_MINUTES)
        """In dB. A minute of a passage holds no more than the quiet of that time."""
        self.quiet_db: Floats | None = None
        """By band."""
        self.quiet_by_range: Floats | None = None
        self._steps: list[Powers] = []
        self._in_passage = False
        self._update_quiet()

    @property
    def is_known(self) -> bool:
        return len(self.minutes) >= LEAST_MINUTES

    def push(self, powers: Powers, in_passage: bool) -> None:
        """Take one step's levels."""
        self._steps.append(powers)
        self._in_passage |= in_passage
        if len(self._steps) * STEP_S < 60:
            return
        levels_db = decibels(percentile(stacked(self._steps), 50)[1:])
        if self._in_passage and self.quiet_db is not None:
            levels_db = stacked([levels_db, self.quiet_db]).min(axis=0)
        self.minutes.append(levels_db)
        self._steps, self._in_passage = [], False
        self._update_quiet()

    def _update_quiet(self) -> None:
        if self.minutes:
            minutes = stacked(self.minutes)
            # It follows a lull at once, or a ship that comes after a storm would be lost below it.
            lull_db = minutes[-LULL_MINUTES:].max(axis=0) + LULL_DB
            self.quiet_db = quiet_db = np.minimum(percentile(minutes, QUIET_PERCENTILE), lull_db)
            self.quiet_by_range = range_levels(10 ** (quiet_db / 10))

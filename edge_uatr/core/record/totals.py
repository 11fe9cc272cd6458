"""The record as plain sums, which can be added up over any time: a quarter of an hour, a day or a month."""

import math
import operator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_uatr.core import Floats
from edge_uatr.core.record.rows import HEARD, MEDIANS, SHIPPING_MEANS, Rows


class Totals(NamedTuple):
    """Sums of the record over some time. The fleet stores the fields in this order, so a new one needs a new format."""

    heard_s: float = 0
    fault_s: float = 0
    lost_s: float = 0
    passage_s: float = 0
    unsynced_s: float = 0
    """The part of `heard_s` that was dated by a clock which was not synchronised."""
    energy_s: float = 0
    """The three energy fields below cover this many seconds. Each is a sum of mean squares times seconds."""
    energy_broadband: float = 0
    energy_63: float = 0
    energy_125: float = 0
    median_s: float = 0
    """The three median fields below cover this many seconds. Each is a sum of median levels in dB times seconds."""
    median_broadband: float = 0
    median_63: float = 0
    median_125: float = 0
    windows: float = 0
    latency_ms: float = 0
    energy_uwh: float = 0

    @property
    def recorded_s(self) -> float:
        return self.heard_s + self.fault_s + self.lost_s

    def plus(self, other: Totals) -> Totals:
        return Totals._make(map(operator.add, self, other, strict=True))

    def energy_means_db(self) -> list[float | None]:
        """Return the broadband, 63 Hz and 125 Hz levels of the mean squared pressure."""
        sums = self.energy_broadband, self.energy_63, self.energy_125
        return [round(10 * math.log10(each / self.energy_s), 1) if self.energy_s and each else None for each in sums]

    def medians_db(self) -> list[float | None]:
        """Return the mean in dB of the minutes' median levels: broadband, 63 Hz and 125 Hz.

        Passing ships hardly move these levels.
        """
        sums = self.median_broadband, self.median_63, self.median_125
        return [round(each / self.median_s, 1) if self.median_s else None for each in sums]


COLUMNS = len(Totals._fields)


def totals_of(rows: Rows, is_synced: bool, costs: ArrayLike) -> Floats:
    """Return the `Totals` of each row, as `[rows, COLUMNS]`.

    `costs` holds the windows, latency and energy of all the rows together, which are shared out by time.
    """
    heard_s, unsynced_s = rows.seconds[:, [HEARD]], rows.seconds[:, [HEARD]] * (0 if is_synced else 1)
    energies = heard_s * 10 ** (rows.levels_db[:, SHIPPING_MEANS].astype(float) / 10)
    medians = heard_s * rows.levels_db[:, MEDIANS]
    shares = rows.recorded_s / max(rows.recorded_s.sum(), 1e-9)
    return np.hstack(
        (rows.seconds, unsynced_s, heard_s, energies, heard_s, medians, np.outer(shares, np.asarray(costs)))
    )


def summed_by(intervals: NDArray[np.integer], totals: NDArray[np.floating]) -> tuple[NDArray[np.integer], Floats]:
    """Add up the rows of `totals` that have the same number in `intervals`. Return those numbers, and their sums."""
    if not len(intervals):
        return intervals, np.zeros((0, COLUMNS))
    if (np.diff(intervals) < 0).any():
        order = np.argsort(intervals)
        intervals, totals = intervals[order], totals[order]
    firsts = np.flatnonzero(np.diff(intervals, prepend=intervals[0] - 1))
    return intervals[firsts], np.add.reduceat(totals, firsts, dtype=float)

"""Rows of the record as arrays, and the arithmetic on them: cutting, merging and summing up by energy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Floats
from edge_uatr.core.levels import SHIPPING_POWERS

HEARD, FAULTY, LOST, IN_PASSAGE = range(4)
"""These are the columns of `Rows.seconds`. The seconds in a passage are a part of the seconds heard."""

MEDIANS, WITHOUT_SHIPS, MEANS = slice(0, 3), slice(3, 5), slice(5, None)
"""These are the columns of `Rows.levels_db`.

The medians are of one-second levels: broadband, 63 Hz and 125 Hz. Then come the energy means at 63 and 125 Hz of the
seconds outside passages. The rest are the energy means of all seconds heard: broadband, and each band from the lowest.
"""
SHIPPING_MEANS = [MEANS.start + column for column in SHIPPING_POWERS]
"""These columns of `Rows.levels_db` hold the broadband, 63 Hz and 125 Hz energy means."""

JOINED_WITHIN_S = 1.5
"""Rows that lie no further apart than this count as following each other without a gap."""


@dataclass(frozen=True)
class Rows:
    """Rows of the record, each of which usually covers a minute.

    A level means nothing in a row that has none of the seconds over which that level is taken.
    """

    start: Floats
    """Each row's start `[rows]`, in seconds since 1970."""
    duration_s: Floats
    seconds: Floats
    """Each row's seconds `[rows, 4]` that were heard, faulty, lost and in a passage."""
    levels_db: NDArray[np.float32]
    """Each row's levels `[rows, 6 + bands]`, in the columns `MEDIANS`, `WITHOUT_SHIPS` and `MEANS`."""

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, index: slice | NDArray[np.integer] | NDArray[np.bool_]) -> Self:
        return type(self)(self.start[index], self.duration_s[index], self.seconds[index], self.levels_db[index])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all the parts in order of time, keeping only the bands that all the parts have."""
        width = min(part.levels_db.shape[1] for part in parts)
        columns = zip(*((p.start, p.duration_s, p.seconds, p.levels_db[:, :width]) for p in parts), strict=True)
        rows = cls(*map(np.concatenate, columns))
        return rows if (np.diff(rows.start) >= 0).all() else rows[np.argsort(rows.start, kind="stable")]

    @property
    def end(self) -> Floats:
        return self.start + self.duration_s

    @property
    def recorded_s(self) -> Floats:
        """The seconds that each row accounts for. A recorder's duty cycle can make them fewer than its duration."""
        return np.asarray(self.seconds[:, :IN_PASSAGE].sum(axis=1))

    def shifted(self, seconds: float) -> Self:
        return type(self)(self.start + seconds, self.duration_s, self.seconds, self.levels_db)

    def cut(self, edges: Floats) -> tuple[Self, NDArray[np.intp]]:
        """Cut the rows at these ascending times, sharing out their seconds by time, and drop what lies outside.

        Return the pieces, and for each piece the index of the edge at which its interval begins.
        """
        first = np.maximum(np.searchsorted(edges, self.start, "right") - 1, 0)
        counts = np.maximum(np.minimum(np.searchsorted(edges, self.end, "left"), len(edges) - 1) - first, 0)
        source = np.repeat(np.arange(len(self)), counts)
        intervals = first[source] + np.arange(len(source)) - np.repeat(counts.cumsum() - counts, counts)
        start = np.maximum(self.start[source], edges[intervals])
        duration_s = np.minimum(self.end[source], edges[intervals + 1]) - start
        seconds = self.seconds[source] * (duration_s / self.duration_s[source])[:, None]
        return type(self)(start, duration_s, seconds, self.levels_db[source]), intervals

    def within(self, start: float, end: float) -> Self:
        is_inside = not len(self) or (start <= self.start.min() and self.end.max() <= end)
        return self if is_inside else self.cut(np.array([start, end]))[0]

    def summed(self, groups: NDArray[np.integer]) -> Self:
        """Combine each run of rows that have the same number in `groups` into one row.

        Energy means are combined by energy, and medians by their mean in dB. Each level is weighted by its seconds.
        """
        firsts = np.flatnonzero(np.diff(groups, prepend=groups[:1] - 1))
        if len(firsts) == len(self):
            return self
        seconds = np.add.reduceat(self.seconds, firsts)
        heard_s = self.seconds[:, [HEARD]]
        without_ships_s = np.maximum(0, heard_s - self.seconds[:, [IN_PASSAGE]])

        def mean(values: NDArray[np.floating], weights: Floats) -> Floats:
            return np.add.reduceat(values * weights, firsts) / np.maximum(np.add.reduceat(weights, firsts), 1e-9)

        def energy_mean(columns: slice, weights: Floats) -> Floats:
            powers = mean(np.exp(self.levels_db[:, columns] * (np.log(10) / 10), dtype=float), weights)
            return 10 * np.log10(np.where(powers > 0, powers, 1))

        levels_db = (
            mean(self.levels_db[:, MEDIANS], heard_s),
            energy_mean(WITHOUT_SHIPS, without_ships_s),
            energy_mean(MEANS, heard_s),
        )
        start = np.minimum.reduceat(self.start, firsts)
        duration_s = np.maximum.reduceat(self.end, firsts) - start
        return type(self)(start, duration_s, seconds, np.hstack(levels_db, dtype=np.float32))

    def total(self) -> Self:
        """Combine all the rows into one."""
        return self.summed(np.zeros(len(self), int))

    def merged(self, span_s: float) -> Self:
        """Merge the rows within each `span_s` of the clock.

        Rows are not merged across a gap, or where faults or lost time begin or end, so those keep their times to the
        minute.
        """
        kinds = (self.seconds[:, :IN_PASSAGE] > 0) @ [1, 2, 4]
        slots = (self.start + self.duration_s / 2) // span_s
        is_apart = np.abs(self.start[1:] - self.end[:-1]) > JOINED_WITHIN_S
        return self.summed(np.r_[0, np.cumsum(is_apart | (np.diff(kinds) != 0) | (np.diff(slots) != 0))])

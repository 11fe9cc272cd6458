"""Reading one node's sound record over a period: when the node was listening, and how loud the sea was."""

import functools
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Floats
from edge_uatr.core.levels import BANDS_HZ, SHIPPING_BANDS
from edge_uatr.core.record.rows import FAULTY, HEARD, IN_PASSAGE, LOST, MEANS, SHIPPING_MEANS, WITHOUT_SHIPS, Rows
from edge_uatr.fleet.history import nodes, older_hours, record
from edge_uatr.fleet.history.record import Part, Quarters

SHORTEST_OUTAGE_S = 60.0
"""A gap in the record that is shorter than this counts in the totals, but is not listed as a break."""
PERCENTILES = 5, 50, 95


class Life(NamedTuple):
    """The time from a node's launch to the present, to its retirement, or to its last imported recording.

    The end is later if the record runs on further, as it does when audio is replayed faster than real time.
    """

    launch: float
    end: float


class Break(NamedTuple):
    """A span in which a node did not hear, or on which it has not reported."""

    start: float
    end: float
    why: str

    @property
    def duration_s(self) -> float:
        return self.end - self.start


class BandFigures(NamedTuple):
    """The levels of one band in dB."""

    name: str
    energy_mean: float
    percentiles: list[float]


class Figures(NamedTuple):
    """The statistics of the sound levels over a period, all in one unit."""

    unit: str
    bands: list[BandFigures]
    row_s: tuple[float, float]
    """These are the median and the longest duration of the record's rows.

    Longer rows bring the percentiles closer together.
    """
    heard_s: float
    passage_s: float
    raised_db: dict[str, float]
    """This is how far each shipping band's energy mean lies above its energy mean outside passages."""


def life_of(db: sqlite3.Connection, node: str, now: float) -> Life:
    """Return the node's life. A launch dated by a synchronised clock is preferred to one dated by any other clock."""
    stored = nodes.one(db, node)
    assert stored
    seen, retired = stored.seen, stored.seen if stored.is_imported else stored.retired
    *recorded, last = record.span(db, node)
    by_clock = zip(recorded, older_hours.beginning(db, node), strict=True)
    known = ([time for time in times if time is not None] for times in by_clock)
    return Life(min(next(filter(None, known), [min(seen, now)])), max(retired or now, last or 0))


def quarters(db: sqlite3.Connection, node: str, start: float, end: float) -> list[Quarters]:
    """Return a node's totals from its record, and from the hours that older releases stored."""
    return older_hours.quarters(db, node, start, end) + record.quarters(db, node, start, end)


@dataclass(frozen=True)
class Sound:
    """One node's sound record from `start` to `end`. Both times lie within the node's life."""

    start: float
    end: float
    parts: list[Part]
    everything: Rows
    """These are the rows of all parts and of older releases' hours. Only their times and seconds are of use."""

    @classmethod
    def of(cls, db: sqlite3.Connection, node: str, start: float, end: float, now: float) -> Sound:
        life, parts = life_of(db, node, now), record.parts(db, node, start, end)
        everything = Rows.joined([older_hours.rows(db, node, start, end), *(part.rows for part in parts)])
        start = max(start, life.launch)
        return cls(start, max(start, min(end, life.end)), parts, everything)

    @property
    def heard_s(self) -> float:
        return float(self.everything.seconds[:, HEARD].sum())

    @property
    def outage_s(self) -> float:
        return float(self.everything.seconds[:, [FAULTY, LOST]].sum())

    @property
    def not_reported_s(self) -> float:
        return max(0, self.end - self.start - self.heard_s - self.outage_s)

    def outages(self) -> list[Break]:
        """Return the spans in which the node reported that most of its audio was faulty or lost."""
        rows = self.everything[self.everything.seconds[:, HEARD] < self.everything.recorded_s / 2]
        outages = rows.summed(_runs(rows))
        found = zip(outages.start.tolist(), outages.end.tolist(), outages.seconds.tolist(), strict=True)
        return [
            Break(start, end, "faulty audio" if seconds[FAULTY] >= seconds[LOST] else "no audio")
            for start, end, seconds in found
            if seconds[FAULTY] + seconds[LOST] >= SHORTEST_OUTAGE_S / 2
        ]

    def unreported(self) -> list[Break]:
        """Return the spans that no record covers. Such a span counts neither as heard nor as an outage."""
        rows = self.everything.within(self.start, self.end)
        starts, ends = np.r_[self.start, np.maximum.accumulate(rows.end)], np.r_[rows.start, self.end]
        is_long = ends - starts >= SHORTEST_OUTAGE_S
        return [
            Break(start, end, "not yet reported" if end == self.end and len(rows) else "not recorded, or not arrived")
            for start, end in zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True)
        ]

    @functools.cached_property
    def by_unit(self) -> dict[str, Rows]:
        """The rows in which something was heard, for each unit of level. The unit that was used last comes last."""
        found = {}
        for unit in reversed(dict.fromkeys(part.scale.unit for part in reversed(self.parts))):
            rows = Rows.joined([part.rows for part in self.parts if part.scale.unit == unit])
            if (is_heard := rows.seconds[:, HEARD] > 0).any():
                found[str(unit)] = rows if is_heard.all() else rows[is_heard]
        return found

    def calibrations(self) -> list[tuple[float, str]]:
        """Return when each calibration came into use, with its description in words."""
        changes = []
        for part in self.parts:
            firsts = np.flatnonzero(np.diff(_runs(part.rows), prepend=-1))
            changes += [(start, part.scale.in_words()) for start in part.rows.start[firsts].tolist()]
        changes.sort()
        return [each for each, before in zip(changes, [(0, ""), *changes], strict=False) if each[1] != before[1]]


def figures_of(unit: str, rows: Rows) -> Figures:
    total, heard_s = rows.total(), rows.seconds[:, HEARD]
    levels_db, seconds = total.levels_db[0].tolist(), total.seconds[0].tolist()
    names = "broadband", *(f"{hz} Hz" for hz in BANDS_HZ)
    bands = [
        BandFigures(name, mean_db, _percentiles(column, heard_s, PERCENTILES))
        for name, mean_db, column in zip(names, levels_db[MEANS], rows.levels_db[:, MEANS].T, strict=False)
    ]
    raised_db = {
        hz: levels_db[column] - quiet_db
        for hz, column, quiet_db in zip(SHIPPING_BANDS, SHIPPING_MEANS[1:], levels_db[WITHOUT_SHIPS], strict=True)
        if seconds[HEARD] - seconds[IN_PASSAGE] >= 1
    }
    row_s = _percentiles(rows.duration_s, heard_s, [50])[0], float(rows.duration_s.max())
    return Figures(unit, bands, row_s, seconds[HEARD], seconds[IN_PASSAGE], raised_db)


def _percentiles(values: NDArray[np.floating], weights: Floats, percents: Sequence[int]) -> list[float]:
    """Return weighted percentiles of the values, to a tenth. Counting the tenths is quicker than sorting."""
    tenths = np.round(10 * values).astype(int)
    below = np.bincount(tenths - tenths.min(), weights).cumsum()
    found: list[float] = ((tenths.min() + np.searchsorted(below, np.multiply(percents, below[-1] / 100))) / 10).tolist()
    return found


def _runs(rows: Rows) -> NDArray[np.intp]:
    """Number the unbroken runs of rows, and return the number of the run that each row is in."""
    is_apart = rows.start[1:] - np.maximum.accumulate(rows.end)[:-1] >= SHORTEST_OUTAGE_S
    return np.cumsum(np.r_[0, is_apart])[: len(rows)]

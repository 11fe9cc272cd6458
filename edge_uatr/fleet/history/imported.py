"""Which times a node's record already covers, so that no second is counted both from an import and from the node."""

import sqlite3
from collections.abc import Iterable
from typing import Self

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.core.record.days import DAY_S
from edge_uatr.core.record.rows import JOINED_WITHIN_S, Rows
from edge_uatr.fleet.history import nodes, older_hours, record

READ_AT_ONCE_S = 8 * DAY_S
"""The record is unpacked in pieces of this length, which bounds the memory that a long period needs."""
SLIVER_S = 0.5
"""A cut piece of a row is dropped if it is shorter than this, because two clocks never agree exactly."""


class Coverage:
    """A set of spans of time, sorted, and joined where they touch or overlap."""

    def __init__(self, starts: Floats, ends: Floats) -> None:
        order = np.argsort(starts)
        starts, ends = starts[order], np.maximum.accumulate(ends[order])
        is_first = starts > np.r_[-np.inf, ends[:-1] + JOINED_WITHIN_S][: len(starts)]
        self.starts, self.ends = starts[is_first], ends[np.roll(is_first, -1)]

    @classmethod
    def of(cls, spans: Iterable[tuple[float, float]]) -> Self:
        return cls(*np.reshape(list(spans), (-1, 2)).T)

    def seconds_in(self, start: float, end: float) -> float:
        own = slice(np.searchsorted(self.ends, start), np.searchsorted(self.starts, end))
        return float((np.minimum(self.ends[own], end) - np.maximum(self.starts[own], start)).clip(0).sum())

    def holds(self, time: float) -> bool:
        """Whether most of the second that begins at `time` is covered."""
        return self.seconds_in(time, time + 1) > 0.5

    def outside(self, rows: Rows) -> Rows:
        """Return the parts of the rows that these spans do not cover."""
        if not (len(rows) and self.seconds_in(rows.start.min(), rows.end.max())):
            return rows
        pieces, intervals = rows.cut(np.r_[-np.inf, np.column_stack((self.starts, self.ends)).ravel(), np.inf])
        return pieces[(intervals % 2 == 0) & (pieces.duration_s >= SLIVER_S)]


def recorded(db: sqlite3.Connection, node: str, start: float, end: float) -> Coverage:
    """Return the spans of this period that the node's record covers, whether they were imported or sent by the node."""
    older = older_hours.rows(db, node, start, end)
    found = [Coverage(older.start, older.end)]
    for first, last in record.stretches(db, node, start, end, READ_AT_ONCE_S):
        found += [Coverage(part.rows.start, part.rows.end) for part in record.parts(db, node, first, last)]
    return Coverage(np.concatenate([each.starts for each in found]), np.concatenate([each.ends for each in found]))


def from_recordings(db: sqlite3.Connection, node: str, start: float, end: float) -> Coverage:
    """Return the imported spans that overlap this period."""
    query = "SELECT start, end FROM imported WHERE node = ? AND end > ? AND start < ?"
    return Coverage.of(db.execute(query, (node, start, end)))


def note(db: sqlite3.Connection, node: str, rows: Rows) -> None:
    """Record that the times of these rows were imported."""
    spans = Coverage(rows.start, rows.end)
    values = [(node, start, end) for start, end in zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)]
    db.executemany("INSERT OR IGNORE INTO imported (node, start, end) VALUES (?, ?, ?)", values)
    nodes.note_station(db, node, recorded_until=values[-1][2])

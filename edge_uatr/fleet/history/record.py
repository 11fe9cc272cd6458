"""Storing and reading each node's record of the sound. Nothing else reads or writes the table `record_days`.

Each node's day is stored twice over: as its rows, and as their sums by the quarter of an hour. Every time zone's
midnight falls on a quarter, so the days of a large fleet can be added up without unpacking a row.
"""

import functools
import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Floats
from edge_uatr.core.levels import Scale
from edge_uatr.core.messages import Hydrophone, Summary, decoded
from edge_uatr.core.record.days import DAY_S
from edge_uatr.core.record.packing import pack, unpack
from edge_uatr.core.record.rows import Rows
from edge_uatr.core.record.totals import COLUMNS, Totals, summed_by, totals_of

QUARTER_S, QUARTERS = 900, 96
"""A quarter of an hour has 900 seconds, and a day has 96 quarters."""
QUARTERS_BYTES = 4 * QUARTERS * COLUMNS
"""A day's totals are stored as `[QUARTERS, COLUMNS]` floats of four bytes each."""
COSTS = slice(-3, None)
"""The last three columns of `Totals` hold the count of windows, their latency and their energy."""

_KEY = "(node, day, model, calibration, bands, is_synced) = (?, ?, ?, ?, ?, ?)"
_IN_PERIOD = f"node = :node AND day BETWEEN CAST(:start / {DAY_S} AS INTEGER) AND :end / {DAY_S}"

log = logging.getLogger(__name__)


class Part(NamedTuple):
    """The rows of a node that share one calibration and one state of its clock."""

    scale: Scale
    is_synced: bool
    rows: Rows


class Quarters(NamedTuple):
    """A node's `Totals` by the quarter of an hour, under one model and one calibration."""

    model: str | None
    unit: str | None
    calibration: str | None
    """This describes the calibration in words. It is None for hours that older releases stored."""
    start: Floats
    totals: NDArray[np.floating]
    """The shape is `[quarters, COLUMNS]`, and `start` holds the time at which each quarter begins."""

    def by(self, edges: Floats) -> Iterator[tuple[int, Totals]]:
        """Yield the index and the totals of each interval between successive `edges`, leaving out empty ones."""
        intervals, sums = summed_by(np.searchsorted(edges, self.start, "right") - 1, self.totals)
        is_kept = (intervals >= 0) & (intervals < len(edges) - 1) & sums.any(axis=1)
        return zip(intervals[is_kept].tolist(), map(Totals._make, sums[is_kept].tolist()), strict=True)


def add(db: sqlite3.Connection, summary: Summary, rows: Rows) -> None:
    """Store the rows of a summary that has not been stored before."""
    calibration = note_calibration(db, summary.node, summary.boot, summary.hydrophone)
    windows, is_synced = sum(summary.windows.values()), bool(summary.clock_synced)
    costs = np.array([windows, windows * summary.latency_ms, windows * summary.energy_uwh])
    for day in range(int(rows.start.min() // DAY_S), int(rows.end.max() // DAY_S) + 1):
        if not len(own := rows.within(day * DAY_S, (day + 1) * DAY_S)):
            continue
        pieces, quarters = own.cut(day * DAY_S + QUARTER_S * np.arange(QUARTERS + 1.0))
        share = own.recorded_s.sum() / max(rows.recorded_s.sum(), 1e-9)
        numbers, added = summed_by(quarters, totals_of(pieces, is_synced, share * costs))
        totals = np.zeros((QUARTERS, COLUMNS))
        totals[numbers] = added
        key = summary.node, day, summary.model, calibration, rows.levels_db.shape[1], is_synced
        stored = db.execute(f"SELECT quarters, rows FROM record_days WHERE {_KEY}", key).fetchone()
        if stored and len(stored[0]) == QUARTERS_BYTES and (earlier := _unpacked(stored[1], day)):
            totals += np.frombuffer(stored[0], "<f4").reshape(totals.shape)
            own = Rows.joined([earlier, own])
        values = own.start.min(), own.end.max(), totals.astype("<f4").tobytes(), pack(own.merged(60), day * DAY_S)
        columns = "node, day, model, calibration, bands, is_synced, first, last, quarters, rows"
        db.execute(f"REPLACE INTO record_days ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*key, *values))


def note_calibration(db: sqlite3.Connection, node: str, boot: str, hydrophone: Hydrophone | None) -> str:
    """Store a boot's calibration, which also applies to its passages. Return the JSON that is stored."""
    calibration = msgspec.json.encode((hydrophone or Hydrophone()).scale).decode()
    insert = "INSERT OR IGNORE INTO calibrations (node, boot, calibration) VALUES (?, ?, ?)"
    db.execute(insert, (node, boot, calibration))
    return calibration


def calibration_of(db: sqlite3.Connection, node: str, boot: str) -> str | None:
    """Return a boot's calibration in words, or None if it is not known."""
    found = db.execute("SELECT calibration FROM calibrations WHERE (node, boot) = (?, ?)", (node, boot)).fetchone()
    return _scale(found[0]).in_words() if found else None


def parts(db: sqlite3.Connection, node: str, start: float, end: float) -> list[Part]:
    """Return a node's rows between two times, earliest part first. A row across either time is cut in proportion."""
    found = defaultdict(list)
    query = f"SELECT day, calibration, is_synced, bands, rows FROM record_days WHERE {_IN_PERIOD} ORDER BY day, first"
    for day, *key, content in db.execute(query, {"node": node, "start": start, "end": end}):
        if day * DAY_S < end and (rows := _unpacked(content, day)) and (rows := rows.within(start, end)):
            found[tuple(key)].append(rows)
    return [Part(_scale(text), bool(is_synced), Rows.joined(each)) for (text, is_synced, _), each in found.items()]


def stretches(db: sqlite3.Connection, node: str, start: float, end: float, length_s: int) -> list[tuple[float, float]]:
    """Split the period into pieces of up to `length_s`, a whole number of days. Return the pieces that have rows."""
    query = f"SELECT DISTINCT day * {DAY_S} / :length FROM record_days WHERE {_IN_PERIOD} ORDER BY 1"
    numbers = db.execute(query, {"node": node, "start": start, "end": end, "length": length_s})
    return [(max(start, number * length_s), min(end, (number + 1) * length_s)) for (number,) in numbers]


def quarters(db: sqlite3.Connection, node: str, start: float, end: float) -> list[Quarters]:
    """Return a node's totals between two times. A quarter across either time holds only the part between them."""
    found = defaultdict(list)
    query = f"""
        SELECT model, calibration, rowid, day, first, last, quarters FROM record_days
        WHERE {_IN_PERIOD} AND length(quarters) = {QUARTERS_BYTES} ORDER BY day
    """
    for model, calibration, rowid, day, first, last, content in db.execute(
        query, {"node": node, "start": start, "end": end}
    ):
        if first < start or last > end:
            content = _cut_to(db, rowid, day, content, start, end)
        found[model, calibration].append((day, content))
    return [
        Quarters(
            model,
            _scale(calibration).unit,
            _scale(calibration).in_words(),
            np.add.outer([day * DAY_S for day, _ in days], QUARTER_S * np.arange(QUARTERS, dtype=float)).ravel(),
            np.frombuffer(b"".join(content for _, content in days), "<f4").reshape(-1, COLUMNS),
        )
        for (model, calibration), days in found.items()
    ]


def span(db: sqlite3.Connection, node: str) -> tuple[float | None, float | None, float | None]:
    """Return the start of the node's record by a synchronised clock, its start by any clock, and its end."""
    query = """
        SELECT (SELECT first FROM record_days WHERE node = ?1 AND is_synced ORDER BY day, first LIMIT 1),
            (SELECT first FROM record_days WHERE node = ?1 ORDER BY day, first LIMIT 1),
            (SELECT last FROM record_days WHERE node = ?1 ORDER BY day DESC, last DESC LIMIT 1)
    """
    first_synced, first, last = db.execute(query, (node,)).fetchone()
    return first_synced, first, last


def _cut_to(db: sqlite3.Connection, rowid: int, day: int, content: bytes, start: float, end: float) -> bytes:
    """Return a day's packed totals without anything from before `start` or after `end`."""
    totals = np.frombuffer(content, "<f4").reshape(QUARTERS, COLUMNS).copy()
    begins = day * DAY_S + QUARTER_S * np.arange(QUARTERS)
    totals[(begins + QUARTER_S <= start) | (begins >= end)] = 0
    is_cut = ((begins < start) | (begins + QUARTER_S > end)) & totals.any(axis=1)
    if is_cut.any():
        packed, is_synced = db.execute("SELECT rows, is_synced FROM record_days WHERE rowid = ?", (rowid,)).fetchone()
        if not (rows := _unpacked(packed, day)):
            return bytes(QUARTERS_BYTES)
        for index in np.flatnonzero(is_cut):
            kept = rows.within(max(start, begins[index]), min(end, begins[index] + QUARTER_S))
            share = kept.recorded_s.sum() / max(Totals(*totals[index]).recorded_s, 1e-9)
            totals[index] = totals_of(kept, is_synced, share * totals[index, COSTS]).sum(axis=0)
    return totals.tobytes()


def _unpacked(content: bytes, day: int) -> Rows | None:
    try:
        return unpack(content, day * DAY_S)
    except ValueError, TypeError:  # SQLite does not notice a flipped bit in a value.
        log.error("One day of a node's record is damaged in the history, and is skipped.")
        return None


@functools.lru_cache(maxsize=4096)
def _scale(calibration: str) -> Scale:
    return decoded(calibration, Scale) or Scale()

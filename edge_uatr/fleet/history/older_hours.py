"""Reading the hourly totals that releases up to 0.2.0 stored. Nothing writes to those tables."""

import sqlite3
from collections import defaultdict

import numpy as np

from edge_uatr.core.record.days import HOUR_S
from edge_uatr.core.record.rows import SHIPPING_MEANS, Rows
from edge_uatr.core.record.totals import COLUMNS
from edge_uatr.fleet.history.record import QUARTER_S, Quarters

_IN_PERIOD = f"node = :node AND hour > :start / {HOUR_S}.0 - 1 AND hour < :end / {HOUR_S}.0"
# Both halves give a model, a unit, an hour and the fields of `Totals`. These hours have medians, but no energy means.
_TOTALS = f"""
    SELECT model, unit, hour, heard_s, fault_s, lost_s, 0, unsynced_s, 0, 0, 0, 0,
        level_s, broadband, band_63, band_125, 0, 0, 0
    FROM audio_hours WHERE {_IN_PERIOD}
    UNION ALL
    SELECT NULL, NULL, hour, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, total(count), total(latency_ms), total(energy_uwh)
    FROM window_hours WHERE {_IN_PERIOD} GROUP BY hour
"""


def quarters(db: sqlite3.Connection, node: str, start: float, end: float) -> list[Quarters]:
    """Return a node's totals between two times. Each hour's totals are divided evenly among its quarters."""
    found = defaultdict(list)
    for row in db.execute(_TOTALS, {"node": node, "start": start, "end": end}):
        found[row[:2]].append(row[2:])
    return [_split_into_quarters(model, unit, hours, start, end) for (model, unit), hours in found.items()]


def rows(db: sqlite3.Connection, node: str, start: float, end: float) -> Rows:
    """Return a row for each of a node's hours between two times. The rows have counts of seconds, but no levels."""
    query = f"""
        SELECT hour * {HOUR_S}, total(heard_s), total(fault_s), total(lost_s), 0 FROM audio_hours
        WHERE {_IN_PERIOD} GROUP BY hour
    """
    hours = np.array(db.execute(query, {"node": node, "start": start, "end": end}).fetchall(), float).reshape(-1, 5)
    no_levels = np.zeros((len(hours), SHIPPING_MEANS[-1] + 1), np.float32)
    return Rows(hours[:, 0], np.full(len(hours), float(HOUR_S)), hours[:, 1:], no_levels).within(start, end)


def beginning(db: sqlite3.Connection, node: str) -> tuple[float | None, float | None]:
    """Return when the node's first hour with a synchronised clock begins, and when its first hour of all begins."""
    first = f"SELECT min(hour) * {HOUR_S} FROM audio_hours WHERE node = ?1"
    synced, any_clock = db.execute(f"SELECT ({first} AND heard_s > unsynced_s), ({first})", (node,)).fetchone()
    return synced, any_clock


def _split_into_quarters(
    model: str | None, unit: str | None, hours: list[tuple[float, ...]], start: float, end: float
) -> Quarters:
    table = np.array(hours, float).reshape(-1, 1 + COLUMNS)
    begins = np.add.outer(HOUR_S * table[:, 0], np.arange(0, HOUR_S, QUARTER_S)).ravel()
    shares = (np.minimum(end, begins + QUARTER_S) - np.maximum(start, begins)).clip(0) / HOUR_S
    return Quarters(model, unit or None, None, begins, table[:, 1:].repeat(HOUR_S // QUARTER_S, 0) * shares[:, None])

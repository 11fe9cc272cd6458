"""Exporting the history as CSV. Each export yields its text in pieces, and the first piece begins with the header."""

import csv
import functools
import io
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime

from edge_uatr.common.spreadsheet import cells
from edge_uatr.core.messages import Passage, decoded
from edge_uatr.core.messages.heard import shipping_levels
from edge_uatr.core.record import levels_table
from edge_uatr.core.record.days import DAY_S, LEVEL_COLUMNS, PEAK_COLUMNS, Row, header, rows
from edge_uatr.fleet.history import nodes, record
from edge_uatr.fleet.history.passages import counting, finding
from edge_uatr.fleet.history.positions import Positions
from edge_uatr.fleet.views.days import days_of
from edge_uatr.fleet.views.matches import MatchedShip
from edge_uatr.fleet.views.selection import Selection

BEFORE_LEVELS = (
    *("node", "id", "time", "duration_s", "label", "confidence", "state", "ending", "several", "loudest_time"),
    *("clock_synced", "model", "clip"),
)
"""In passages.csv, these fields of a passage come before the columns of levels, and `AFTER_LEVELS` after them."""
AFTER_LEVELS = "rise_db", "near_peak_s", "no_history"
PLACE_AND_SHIP = "latitude", "longitude", "ship_name", "ship_type", "range_km", "speed_kn"
LEVELS_AT_ONCE_S = 8 * DAY_S
"""The record is unpacked in pieces of this length, which bounds the memory that a long export needs."""


def passages_csv(db: sqlite3.Connection, selection: Selection, now: float) -> Iterator[str]:
    return _as_csv(passages(db, selection, now))


def days_csv(db: sqlite3.Connection, selection: Selection, now: float) -> Iterator[str]:
    return _as_csv(days(db, selection, now))


def levels_csv(db: sqlite3.Connection, selection: Selection, now: float) -> Iterator[str]:
    """Yield a row for each node and minute. Minutes that a node merged to save data share one longer row."""
    yield levels_table.HEADER
    for name in _names(db, selection):
        for start, end in record.stretches(db, name, selection.start, selection.end, LEVELS_AT_ONCE_S):
            timed: list[tuple[float, str]] = []
            for scale, is_synced, own in record.parts(db, name, start, end):
                minutes = levels_table.by_minute(own)
                timed += zip(minutes.start.tolist(), levels_table.lines(name, minutes, scale, is_synced), strict=True)
            yield "".join(line for _, line in sorted(timed))


def passages(db: sqlite3.Connection, selection: Selection, now: float) -> Iterator[Row]:
    from_shore = "ais", "mmsi", "verdict"
    yield *BEFORE_LEVELS, *LEVEL_COLUMNS, *AFTER_LEVELS, *from_shore, *PEAK_COLUMNS, *PLACE_AND_SHIP, "calibration"
    positions = Positions(db)
    calibration_of = functools.cache(functools.partial(record.calibration_of, db))
    for stored in finding.oldest_first(db, selection.passages):
        if not (passage := decoded(stored.message, Passage)):
            continue
        passage.time, passage.loudest_time = _local(passage.time, selection), _local(passage.loudest_time, selection)
        passage.clock_synced = bool(passage.clock_synced)
        ship = match.ship if stored.details and (match := decoded(stored.details, MatchedShip)) else None
        yield (
            *[getattr(passage, name) for name in BEFORE_LEVELS],
            passage.levels and passage.levels.unit,
            *shipping_levels(passage.levels),
            *[getattr(passage, name) for name in AFTER_LEVELS],
            *(stored.ais, stored.mmsi, stored.verdict),
            *shipping_levels(passage.peak),
            *(positions.of(passage.node, stored.time) or (None, None)),
            *((ship.name, ship.label, round(ship.range_km, 2), round(ship.knots, 1)) if ship else [None] * 4),
            calibration_of(passage.node, passage.boot),
        )


def days(db: sqlite3.Connection, selection: Selection, now: float) -> Iterator[Row]:
    """Yield a row for each node and day, so that a day on which a node was dead shows as no hours heard."""
    yield header(types := counting.labels(db))
    for name in _names(db, selection):
        yield from rows(name, days_of(db, name, selection, now), types)


def _names(db: sqlite3.Connection, selection: Selection) -> list[str]:
    return [selection.node] if selection.node else nodes.names(db)


def _as_csv(table: Iterable[Row]) -> Iterator[str]:
    remaining = iter(table)
    while chunk := list(itertools.islice(remaining, 2000)):
        text = io.StringIO()
        csv.writer(text).writerows(map(cells, chunk))
        yield text.getvalue()


def _local(time: datetime | None, selection: Selection) -> datetime | None:
    try:
        return time and time.astimezone(selection.zone)
    except OverflowError:
        return None

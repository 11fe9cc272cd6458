"""The history as CSV, streamed."""

import csv
import io
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime

from edge_uatr.common.spreadsheet import cells
from edge_uatr.core.days import LEVEL_COLUMNS, Row, header, rows
from edge_uatr.core.levels import SHIPPING_BANDS
from edge_uatr.core.messages import Passage, decoded
from edge_uatr.fleet.views.days import Calendar, days_of
from edge_uatr.fleet.views.passages import labels
from edge_uatr.fleet.views.selection import Selection

BEFORE_LEVELS = (
    *("node", "id", "time", "duration_s", "label", "confidence", "state", "ending", "several", "loudest_time"),
    *("clock_synced", "model", "clip"),
)
AFTER_LEVELS = "rise_db", "near_peak_s", "no_history"


def as_csv(table: Iterable[Row]) -> Iterator[str]:
    remaining = iter(table)
    while chunk := list(itertools.islice(remaining, 2000)):
        text = io.StringIO()
        csv.writer(text).writerows(map(cells, chunk))
        yield text.getvalue()


def passages(db: sqlite3.Connection, selection: Selection, now: float) -> Iterator[Row]:
    yield *BEFORE_LEVELS, *LEVEL_COLUMNS, *AFTER_LEVELS, "ais", "mmsi", "verdict"
    where, values = selection.where()
    for message, *added in db.execute(
        f"SELECT message, ais, mmsi, verdict FROM passages WHERE {where} ORDER BY time", values
    ):
        if passage := decoded(message, Passage):
            passage.time, passage.loudest_time = (
                _local(passage.time, selection),
                _local(passage.loudest_time, selection),
            )
            passage.clock_synced, heard = bool(passage.clock_synced), passage.levels
            levels = (heard.unit, heard.broadband, *map(heard.bands.get, SHIPPING_BANDS)) if heard else [None] * 4
            before, after = ([getattr(passage, name) for name in names] for names in (BEFORE_LEVELS, AFTER_LEVELS))
            yield *before, *levels, *after, *added


def days(db: sqlite3.Connection, selection: Selection, now: float) -> Iterator[Row]:
    """A row for each node and day, so that a dead day shows as no hours heard."""
    types, calendar = labels(db), Calendar(selection)
    yield header(types)
    for (name,) in db.execute(
        "SELECT node FROM nodes WHERE ?1 IN ('', node) ORDER BY node", (selection.node,)
    ).fetchall():
        yield from rows(name, days_of(db, name, selection, calendar, now), types)


def _local(time: datetime | None, selection: Selection) -> datetime | None:
    try:
        return time and time.astimezone(selection.zone)
    except OverflowError:
        return None

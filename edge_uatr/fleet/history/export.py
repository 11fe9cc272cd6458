"""The history as CSV, streamed."""

import csv
import io
import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from edge_uatr.common.spreadsheet import cells
from edge_uatr.core.days import DAY_S, LEVEL_COLUMNS, Day, Row, header, rows
from edge_uatr.core.levels import SHIPPING_BANDS
from edge_uatr.core.messages import Passage

MOST_LABELS = 64


def as_csv(table: Iterable[Row]) -> Iterator[str]:
    remaining = iter(table)
    while chunk := list(itertools.islice(remaining, 2000)):
        text = io.StringIO()
        csv.writer(text).writerows(map(cells, chunk))
        yield text.getvalue()


def passages(db: sqlite3.Connection, node: str, since: float) -> Iterator[Row]:
    plain = (
        "node",
        "id",
        "time",
        "duration_s",
        "label",
        "confidence",
        "state",
        "ending",
        "several",
        "loudest_time",
        "clock_synced",
        "model",
        "clip",
    )
    more = "rise_db", "near_peak_s", "no_history"
    yield *plain, *LEVEL_COLUMNS, *more
    decode = msgspec.json.Decoder(Passage).decode
    query = (
        f"SELECT message FROM passages WHERE label != '' AND time >= ? {'AND node = ?' if node else ''} ORDER BY time"
    )
    for (message,) in db.execute(query, (since, node) if node else (since,)):
        passage = decode(message)
        heard = passage.levels
        levels = (heard.unit, heard.broadband, *map(heard.bands.get, SHIPPING_BANDS)) if heard else [None] * 4
        yield *(getattr(passage, name) for name in plain), *levels, *(getattr(passage, name) for name in more)


def days(db: sqlite3.Connection, node: str, since: float) -> Iterator[Row]:
    """A row for each node and UTC day from its first to its last, so that a dead day shows as no hours heard."""
    commonest = f"""
        SELECT label FROM passage_hours WHERE label != '' GROUP BY label HAVING sum(count)
        ORDER BY sum(count) DESC LIMIT {MOST_LABELS}
    """
    labels = sorted(label for (label,) in db.execute(commonest))
    yield header(labels)
    for (name,) in db.execute("SELECT node FROM nodes WHERE ?1 IN ('', node) ORDER BY node", (node,)).fetchall():
        yield from rows(name, _days_of(db, name, int(since // DAY_S)), labels)


def _days_of(db: sqlite3.Connection, node: str, first_day: int) -> dict[int, Day]:
    found: dict[int, Day] = defaultdict(Day)
    for day, label, count in db.execute(_PASSAGES_BY_DAY, (node, first_day * DAY_S)):
        found[day].passages[label] = count
    for day, windows, latency_ms, energy_uwh in db.execute(_COSTS_BY_DAY, (node, first_day * 24)):
        found[day].add_costs(windows, latency_ms, energy_uwh)
    for day, model, unit, heard_s, fault_s, lost_s, level_s, *sums in db.execute(_AUDIO_BY_DAY, (node, first_day * 24)):
        own = found[day]
        own.heard_s, own.fault_s, own.lost_s = own.heard_s + heard_s, own.fault_s + fault_s, own.lost_s + lost_s
        own.models.add(model)
        if level_s:
            own.add_levels(unit, level_s, [total / level_s for total in sums])
    return found


_PASSAGES_BY_DAY = """
    SELECT CAST(time / 86400 AS INTEGER), label, count(*) FROM passages WHERE node = ? AND time >= ? AND label != ''
    GROUP BY 1, 2
"""
_COSTS_BY_DAY = """
    SELECT hour / 24, total(count), sum(latency_ms), sum(energy_uwh) FROM window_hours WHERE node = ? AND hour >= ?
    GROUP BY 1
"""
_AUDIO_BY_DAY = """
    SELECT hour / 24, model, unit, sum(heard_s), sum(fault_s), sum(lost_s),
        sum(level_s), sum(broadband), sum(band_63), sum(band_125)
    FROM audio_hours WHERE node = ? AND hour >= ? GROUP BY 1, 2, 3
"""

"""The history as CSV, streamed."""

import csv
import io
import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime

import msgspec

from edge_uatr.common.spreadsheet import cells
from edge_uatr.core.levels import SHIPPING_BANDS
from edge_uatr.core.messages import Passage

LEVELS = "level_unit", "broadband", *(f"band_{hz}_hz" for hz in SHIPPING_BANDS)
MOST_LABELS = 64

Row = Sequence[object]


def as_csv(rows: Iterable[Row]) -> Iterator[str]:
    rows = iter(rows)
    while chunk := list(itertools.islice(rows, 2000)):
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
    yield *plain, *LEVELS
    decode = msgspec.json.Decoder(Passage).decode
    query = f"SELECT message FROM passages WHERE time >= ? {'AND node = ?' if node else ''} ORDER BY time"
    for (message,) in db.execute(query, (since, node) if node else (since,)):
        passage = decode(message)
        heard = passage.levels
        levels = (heard.unit, heard.broadband, *map(heard.bands.get, SHIPPING_BANDS)) if heard else [None] * 4
        yield *(getattr(passage, name) for name in plain), *levels


def days(db: sqlite3.Connection, node: str, since: float) -> Iterator[Row]:
    """A row for each node and UTC day from its first to its last, so that a dead day shows as no hours heard."""
    commonest = (
        f"SELECT label FROM passage_hours GROUP BY label HAVING sum(count) ORDER BY sum(count) DESC LIMIT {MOST_LABELS}"
    )
    labels = sorted(label for (label,) in db.execute(commonest))
    hours = "hours_heard", "hours_faulty", "hours_lost"
    yield "node", "day", *hours, "passages", *labels, "model", *LEVELS, "latency_ms", "energy_uwh"
    first_day = int(since // 86_400)
    for (name,) in db.execute("SELECT node FROM nodes WHERE ?1 IN ('', node) ORDER BY node", (node,)).fetchall():
        counts: dict[int, dict[str, int]] = {}
        for day, label, count in db.execute(_PASSAGES_BY_DAY, (name, first_day * 86_400)):
            counts.setdefault(day, {})[label] = count
        audio = {day: rest for day, *rest in db.execute(_AUDIO_BY_DAY, (name, first_day * 24))}
        costs = {day: rest for day, *rest in db.execute(_COSTS_BY_DAY, (name, first_day * 24))}
        for day in _filled(sorted(counts.keys() | audio.keys() | costs.keys())):
            heard, faulty, lost, model, unit, *levels = audio.get(day, (0, 0, 0, *[None] * 5))
            by_label = counts.get(day, {})
            numbers = sum(by_label.values()), *(by_label.get(label, 0) for label in labels)
            yield (
                name,
                _date(day),
                heard,
                faulty,
                lost,
                *numbers,
                model,
                unit,
                *(levels if unit else [None] * 3),
                *costs.get(day, [None] * 2),
            )


_PASSAGES_BY_DAY = """
    SELECT CAST(time / 86400 AS INTEGER), label, count(*) FROM passages WHERE node = ? AND time >= ? GROUP BY 1, 2
"""
_COSTS_BY_DAY = """
    SELECT hour / 24, round(sum(latency_ms) / total(count), 3), round(sum(energy_uwh) / total(count), 3)
    FROM window_hours WHERE node = ? AND hour >= ? GROUP BY 1
"""
_AUDIO_BY_DAY = """
    SELECT hour / 24, round(sum(heard_s) / 3600, 3), round(sum(fault_s) / 3600, 3), round(sum(lost_s) / 3600, 3),
        group_concat(DISTINCT model),
        -- Levels in two units have no mean.
        CASE count(DISTINCT nullif(unit, '')) WHEN 1 THEN max(unit) END,
        round(sum(broadband) / sum(level_s), 1),
        round(sum(band_63) / sum(level_s), 1), round(sum(band_125) / sum(level_s), 1)
    FROM audio_hours WHERE node = ? AND hour >= ? GROUP BY 1
"""


def _filled(known: list[int]) -> Iterator[int]:
    """With the days in between, unless the gap is so long that it can only be a wrong clock's."""
    for day, following in zip(known, [*known[1:], 0], strict=False):
        yield from range(day, following if 0 < following - day <= 366 else day + 1)


def _date(day: int) -> date:
    return datetime.fromtimestamp(day * 86_400, UTC).date()

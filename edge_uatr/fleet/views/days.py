"""A node's history by the day, in the selection's time zone."""

import sqlite3
from collections import defaultdict
from datetime import date

from edge_uatr.core.days import LONGEST_GAP_DAYS, Day
from edge_uatr.fleet.history.store import HOUR_S
from edge_uatr.fleet.views.selection import Selection, day_start

EPOCH = date(1970, 1, 1)
QUARTER_S = 900
"""Every zone's midnight falls on one."""


class Calendar:
    """Numbers the selection's days from 1970, quickly."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._known: dict[int, int] = {}

    def day_of(self, time: float) -> int:
        if (quarter := int(time // QUARTER_S)) not in self._known:
            self._known[quarter] = (self._selection.local(max(0, quarter * QUARTER_S)).date() - EPOCH).days
        return self._known[quarter]


def days_of(db: sqlite3.Connection, node: str, selection: Selection, calendar: Calendar, now: float) -> dict[int, Day]:
    """With an empty last day, so that a dead node's days run on until it is retired."""
    found: dict[int, Day] = defaultdict(Day)
    if "hours" in selection.given:  # Whole days, then.
        first = day_start(selection.local(selection.start).date(), selection.zone)
        selection = Selection(selection.given, first, selection.end, selection.zone)
    where, values = Selection({**selection.given, "node": node}, selection.start, selection.end).where()
    for time, label in db.execute(f"SELECT time, label FROM passages WHERE {where}", values):
        found[calendar.day_of(time)].passages[label] += 1
    period = node, selection.start, selection.end
    for (time,) in db.execute("SELECT time FROM missing WHERE node = ? AND time >= ? AND time < ?", period):
        found[calendar.day_of(time)].missing += 1

    hours = node, selection.start / HOUR_S, selection.end / HOUR_S
    for hour, *costs in db.execute(_COSTS, hours):
        found[calendar.day_of(hour * HOUR_S)].add_costs(*costs)
    for hour, model, unit, heard_s, fault_s, lost_s, unsynced_s, level_s, *sums in db.execute(_AUDIO, hours):
        day = found[calendar.day_of(hour * HOUR_S)]
        day.heard_s, day.fault_s, day.lost_s = day.heard_s + heard_s, day.fault_s + fault_s, day.lost_s + lost_s
        day.unsynced_s += unsynced_s
        day.models.add(model)
        if level_s:
            day.add_levels(unit, level_s, [total / level_s for total in sums])

    first_hour, seen, retired = db.execute(LIFE, (node,)).fetchone()
    start = max(selection.start, min(seen, HOUR_S * (first_hour or seen)))
    if start <= (end := min(retired or now, selection.end - 1)):
        last = calendar.day_of(end)
        for day_number in (max(calendar.day_of(start), min(found, default=last) - LONGEST_GAP_DAYS), last):
            found.setdefault(day_number, Day())
    return found


LIFE = "SELECT (SELECT min(hour) FROM audio_hours WHERE node = ?1), seen, retired FROM nodes WHERE node = ?1"
_COSTS = """
    SELECT hour, total(count), sum(latency_ms), sum(energy_uwh) FROM window_hours
    WHERE node = ? AND hour >= ? AND hour < ? GROUP BY hour
"""
_AUDIO = """
    SELECT hour, model, unit, heard_s, fault_s, lost_s, unsynced_s, level_s, broadband, band_63, band_125
    FROM audio_hours WHERE node = ? AND hour >= ? AND hour < ?
"""

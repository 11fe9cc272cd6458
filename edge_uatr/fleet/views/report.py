"""A node's month: counts beside hours heard, day by hour, levels and outages."""

import itertools
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, timedelta

from edge_uatr.common.errors import UatrError
from edge_uatr.core.days import Day
from edge_uatr.fleet.history.store import HOUR_S
from edge_uatr.fleet.views.days import EPOCH, LIFE, Calendar, days_of
from edge_uatr.fleet.views.selection import NO_SHIP, Selection, day_start

OUTAGE_SHARE = 0.5
"""An hour of which less was heard is part of an outage."""

_HEARD = """
    SELECT hour, sum(heard_s) FROM audio_hours WHERE node = ? AND hour >= ? / 3600 AND hour < ? / 3600 GROUP BY hour
"""


@dataclass
class DayRow:
    """One day, with each of its hours' passages, or None where that hour was not heard."""

    date: date
    day: Day
    hours: list[int | None]


@dataclass
class Report:
    """Of one node."""

    node: str
    days: list[DayRow]
    types: Counter[str]
    ais: Counter[str]
    no_ship: int
    possible_h: float
    """From when the node was first heard of, up to now or its retirement."""
    outages: list[tuple[float, float]]

    def total(self, name: str) -> float:
        return float(sum(getattr(row.day, name) for row in self.days))


def month_of(selection: Selection, now: float) -> tuple[date, Selection]:
    """The first day of the month that is asked for, or of this one, and the selection narrowed to it."""
    text = selection.given.get("month", f"{selection.local(now):%Y-%m}")
    if not re.fullmatch("2[01][0-9][0-9]-(0[1-9]|1[0-2])|19[7-9][0-9]-(0[1-9]|1[0-2])", text):
        raise UatrError("month is written like 2027-03.")
    first = date.fromisoformat(f"{text}-01")
    start, end = (day_start(day, selection.zone) for day in (first, (first + timedelta(31)).replace(day=1)))
    return first, replace(selection, start=max(0, start), end=end)


def report(db: sqlite3.Connection, node: str, selection: Selection, now: float) -> Report:
    calendar, period = Calendar(selection), (node, selection.start, selection.end)
    by_hour, types, ais, no_ship = Counter[tuple[int, int]](), Counter[str](), Counter[str](), 0
    query = "SELECT time, label, ais, verdict FROM passages WHERE node = ? AND time >= ? AND time < ? AND label != ''"
    for time, label, match, verdict in db.execute(query, period):
        by_hour[calendar.day_of(time), selection.local(time).hour] += 1
        types[label] += 1
        ais[match] += 1
        no_ship += int(verdict == NO_SHIP)

    heard_s = dict(db.execute(_HEARD, period))
    first_hour, seen, retired = db.execute(LIFE, (node,)).fetchone()
    born = seen if first_hour is None else HOUR_S * first_hour
    start, end = max(born, selection.start), min(retired or now, selection.end)
    # The node's first hour and the present one are partial, and no outage.
    whole = range(int(max(born + HOUR_S, start) // HOUR_S), int(end // HOUR_S))
    runs = itertools.groupby(whole, lambda hour: heard_s.get(hour, 0) < OUTAGE_SHARE * HOUR_S)
    outages = [list(run) for is_out, run in runs if is_out]
    heard = {
        (calendar.day_of(hour * HOUR_S), selection.local(hour * HOUR_S).hour)
        for hour, seconds in heard_s.items()
        if seconds >= OUTAGE_SHARE * HOUR_S or (seconds and hour not in whole)
    }
    found = days_of(db, node, selection, calendar, now)
    rows = [
        DayRow(
            EPOCH + timedelta(number),
            found.get(number, Day()),
            [by_hour[number, hour] or (0 if (number, hour) in heard else None) for hour in range(24)],
        )
        for number in range(min(found, default=1), max(found, default=0) + 1)
    ]
    spans = [(run[0] * float(HOUR_S), (run[-1] + 1.0) * HOUR_S) for run in outages]
    return Report(node, rows, types, ais, no_ship, max(0, end - start) / HOUR_S, spans)

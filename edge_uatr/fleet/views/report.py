"""A node's monthly report for a noise monitoring programme: passage counts, hours heard, levels and outages."""

import re
import sqlite3
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Floats
from edge_uatr.core.record.days import EPOCH, Day
from edge_uatr.core.record.rows import FAULTY, HEARD, LOST
from edge_uatr.fleet.history.passages import finding
from edge_uatr.fleet.history.record import QUARTER_S
from edge_uatr.fleet.views.days import days_of
from edge_uatr.fleet.views.selection import NO_SHIP, Selection, day_start
from edge_uatr.fleet.views.sound import Figures, Sound, figures_of


class Hour(NamedTuple):
    """One hour of the local clock: how many passages began in it, and the node's state during most of it."""

    passages: int
    state: Literal["heard", "outage", "unreported", "outside"]
    """`outside` means that the hour is outside the node's life: before its launch, after its end, or yet to come."""


@dataclass
class DayRow:
    """One day of the report, with its 24 hours."""

    date: date
    day: Day
    hours: list[Hour]


@dataclass
class Report:
    """The report on one node for one month."""

    node: str
    days: list[DayRow]
    types: Counter[str]
    ais: Counter[str]
    no_ship: int
    """The operator gave this many passages the verdict "no ship"."""
    passage_times: Floats
    sound: Sound
    figures: list[Figures]
    """There is one set of figures for each unit of level that the node used. Two units are never blended."""


def month_of(selection: Selection, now: float) -> tuple[date, Selection]:
    """Return the first day of the month to report on, and the selection with that month as its period.

    The month is the `month` parameter, or else the month of `from`, or else the month of `now`.
    """
    text = selection.given.get(
        "month", f"{selection.local(selection.start if 'from' in selection.given else now):%Y-%m}"
    )
    if not re.fullmatch("2[01][0-9][0-9]-(0[1-9]|1[0-2])|19[7-9][0-9]-(0[1-9]|1[0-2])", text):
        raise UatrError("month must be written like 2027-03.")
    first = date.fromisoformat(f"{text}-01")
    start, end = (day_start(day, selection.zone) for day in (first, (first + timedelta(31)).replace(day=1)))
    return first, replace(selection, start=max(0, start), end=end)


class LocalHours:
    """The local day and hour of each quarter of an hour in a month.

    Quarters are needed because in some time zones an hour begins at half past the UTC hour.
    """

    def __init__(self, month: Selection) -> None:
        self.edges = np.arange(month.start, month.end + QUARTER_S, QUARTER_S)
        self._first = month.local(month.start).date()
        moments = map(month.local, self.edges[:-1].tolist())
        self.cells = np.array([24 * (moment.date() - self._first).days + moment.hour for moment in moments])
        """Each quarter's cell is the number of its local hour, counted from the start of the month."""

    def first_cell_of(self, day: date) -> int:
        return 24 * (day - self._first).days

    def by_hour(self, quarters: NDArray[np.integer], amounts: Floats | None = None) -> list[float]:
        """Add up `amounts` by the local hours of these quarters. Without `amounts`, count the quarters."""
        return list(np.bincount(self.cells[quarters], amounts, minlength=24 * 31).tolist())


def report(db: sqlite3.Connection, node: str, month: Selection, local_hours: LocalHours, now: float) -> Report:
    passages = list(finding.oldest_first(db, finding.Filter(node, month.start, month.end)))
    labels, matches = Counter(each.label for each in passages), Counter(each.ais for each in passages)
    sound = Sound.of(db, node, month.start, month.end, now)
    hours = _hours(sound, passage_times := np.array([each.time for each in passages]), local_hours)
    rows = []
    for number, day in days_of(db, node, month, now).items():
        first = local_hours.first_cell_of(own_date := EPOCH + timedelta(number))
        rows.append(DayRow(own_date, day, hours[first : first + 24]))
    figures = [figures_of(unit, own) for unit, own in sound.by_unit.items()]
    no_ship = sum(each.verdict == NO_SHIP for each in passages)
    return Report(node, rows, labels, matches, no_ship, passage_times, sound, figures)


def _hours(sound: Sound, passage_times: Floats, local_hours: LocalHours) -> list[Hour]:
    edges, (pieces, quarters) = local_hours.edges, sound.everything.cut(local_hours.edges)
    counts = local_hours.by_hour(np.searchsorted(edges, passage_times, "right") - 1)
    heard = local_hours.by_hour(quarters, pieces.seconds[:, HEARD])
    out = local_hours.by_hour(quarters, pieces.seconds[:, FAULTY] + pieces.seconds[:, LOST])
    expected = local_hours.by_hour(np.arange(len(edges) - 1), np.diff(edges.clip(sound.start, sound.end)))
    hours = []
    for count, heard_s, out_s, expected_s in zip(counts, heard, out, expected, strict=True):
        if heard_s + out_s > expected_s / 2:
            hours.append(Hour(int(count), "heard" if heard_s >= out_s else "outage"))
        else:
            hours.append(Hour(int(count), "unreported" if expected_s else "outside"))
    return hours

"""Adding up a node's history by the day, in the selection's time zone."""

import functools
import sqlite3
from collections import defaultdict
from datetime import timedelta, tzinfo

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_uatr.core import Floats
from edge_uatr.core.record.days import DAY_S, EPOCH, LONGEST_GAP_DAYS, Day, numbers_to_show
from edge_uatr.fleet.history import losses
from edge_uatr.fleet.history.passages import counting
from edge_uatr.fleet.history.passages.finding import END_OF_TIME
from edge_uatr.fleet.views import sound
from edge_uatr.fleet.views.selection import Selection, day_start


@functools.lru_cache(maxsize=8)
def midnights(zone: tzinfo) -> Floats:
    """Return the time at which each day begins, indexed by days since 1970. Day 0 is made to begin a day early."""
    later = (day_start(EPOCH + timedelta(number), zone) for number in range(1, int(END_OF_TIME // DAY_S) + 4))
    return np.array([-DAY_S, *later], float)


def day_numbers(times: ArrayLike, zone: tzinfo) -> NDArray[np.intp]:
    return np.asarray(np.searchsorted(midnights(zone), times, "right") - 1)


def days_of(db: sqlite3.Connection, node: str, selection: Selection, now: float) -> dict[int, Day]:
    """Return the node's selected days, keyed by days since 1970.

    The days run from the node's launch until its retirement, even if the node has stopped reporting.
    """
    found: dict[int, Day] = defaultdict(Day)
    zone, edges, period = selection.zone, midnights(selection.zone), (node, selection.start, selection.end)
    for each in sound.quarters(db, *period):
        for number, totals in each.by(edges):
            found[number].add(totals, each.model, each.unit, each.calibration)

    for label, times in counting.whole_seconds_by_label(db, selection.passages._replace(node=node)):
        numbers, counts = np.unique(day_numbers(times, zone), return_counts=True)
        for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
            found[number].passages[label] = count
    for number in day_numbers(losses.times_missing(db, losses.PASSAGES, *period), zone).tolist():
        found[number].passages_missing += 1
    for number in day_numbers(losses.times_missing(db, losses.SUMMARIES, *period), zone).tolist():
        found[number].summaries_missing += 1

    life = sound.life_of(db, node, now)
    start, end, known = max(life.launch, selection.start), min(life.end, selection.end), set(found)
    if start <= end and start < selection.end:
        first, last = day_numbers([start, max(start, end - 1)], zone).tolist()
        known |= {max(first, min(found, default=last) - LONGEST_GAP_DAYS), last}
    days = {number: found[number] for number in numbers_to_show(list(known))}
    for number, day in days.items():
        day.expected_s = max(0.0, min(end, edges.item(number + 1)) - max(start, edges.item(number)))
    return days

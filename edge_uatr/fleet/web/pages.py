"""The pages that the server renders: the parameters that each page takes, and the values for its template."""

import functools
import sqlite3
from collections.abc import Callable
from datetime import date
from typing import Any, NamedTuple

from edge_uatr.core.record.days import DAY_S
from edge_uatr.core.record.totals import Totals
from edge_uatr.fleet.history import nodes as stored_nodes
from edge_uatr.fleet.history.passages import counting
from edge_uatr.fleet.views import passages, readiness, report, scorecard
from edge_uatr.fleet.views.days import days_of
from edge_uatr.fleet.views.nodes import nodes
from edge_uatr.fleet.views.selection import AIS, CARRIED, FILTERS, NO_SHIP, UNJUDGED, NotFoundError, Selection
from edge_uatr.fleet.views.sound import Sound, life_of
from edge_uatr.fleet.web import charts, long_spectrogram, review
from edge_uatr.fleet.web.state import Moment
from edge_uatr.fleet.web.templating import NODES_ON_A_PAGE

PICTURED_S = 93 * DAY_S
"""The long-term spectrogram on the history page shows at most this much time, from the end of the period."""

Context = dict[str, Any]


class Page(NamedTuple):
    """The parameters that a page takes, and the function that gives its template's values."""

    parameters: tuple[str, ...]
    context: Callable[[sqlite3.Connection, Selection, Moment], Context]


def choices(db: sqlite3.Connection) -> Context:
    """Return the options for the lists in a page's filter form."""
    verdicts = [UNJUDGED, *review.verdicts(db), NO_SHIP]
    return {"node": stored_nodes.names(db), "type": counting.labels(db), "ais": AIS, "verdict": verdicts}


def _history(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Context:
    return {
        "listening": selection.node and _listening(db, selection, moment.now),
        "rows": passages.latest(db, selection, moment.heard_until),
        "count": counting.count(db, selection.passages),
        "missing": passages.missing(db, selection),
        "among": selection.under_review(moment.now),
    }


def _listening(db: sqlite3.Connection, selection: Selection, now: float) -> Context:
    """Return one node's totals for the selected period, and the spectrogram's frame for up to `PICTURED_S` of it."""
    life = life_of(db, selection.node, now)
    end = min(selection.end, life.end)
    start = max(selection.start, life.launch)
    found = Sound.of(db, selection.node, max(start, end - PICTURED_S), end, now)
    times = counting.times(db, selection.passages._replace(start=found.start, end=found.end))
    totals = functools.reduce(
        Totals.plus, (day.totals for day in days_of(db, selection.node, selection, now).values()), Totals()
    )
    return {
        "totals": totals,
        "expected_s": max(0, end - start),
        "is_cut": found.start > start,
        "frame": long_spectrogram.frame(selection.node, found, times, selection.zone),
        "lacks_record": any(node.lacks_record for node in nodes(db, now, selection.node)),
    }


def _scorecard(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Context:
    names, total = _page_of_nodes(db, selection)
    shown = (node for name in names for node in nodes(db, moment.heard_until, name))
    rows = [(node, *scorecard.cards(db, node.name, selection), readiness.advice(db, node)) for node in shown]
    return {"rows": rows, "total": total}


def _retire(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Context:
    if not selection.node:
        raise NotFoundError("this page needs the parameter node.")
    return {"node": nodes(db, moment.heard_until, selection.node)[0]}


def _report(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Context:
    month, selection = report.month_of(selection, stored_nodes.last_recorded(db, selection.node) or moment.now)
    names, total = _page_of_nodes(db, selection)
    hours = report.LocalHours(selection)
    sheets = []
    for name in names:
        found = report.report(db, name, selection, hours, moment.now)
        frame = long_spectrogram.frame(name, found.sound, found.passage_times, selection.zone)
        lacks_record = any(node.lacks_record for node in nodes(db, moment.now, name))
        sheets.append((found, _daily_levels(found, month), frame, lacks_record))
    narrowed = {"selection": selection} if "month" in selection.given else {}
    return {"month": month, "sheets": sheets, "total": total} | narrowed


def _daily_levels(found: report.Report, month: date) -> tuple[charts.Chart, str] | None:
    """Return a chart of the daily energy means and its title, in the unit of the last day that has levels.

    If the month has no energy means, the chart shows medians, which are all that older releases stored.
    """
    days = [row.day for row in found.days]
    if not (unit := next((day.unit for day in reversed(days) if day.unit), None)):
        return None
    has_means = any(day.totals.energy_s for day in days)
    levels = Totals.energy_means_db if has_means else Totals.medians_db
    series = list(zip(*(levels(day.totals if day.unit == unit else Totals()) for day in days), strict=True))
    axis = charts.Axis(1, 31)
    ticks = [(axis.at(day), f"{day} {month:%b}") for day in (1, 8, 15, 22, 29)]
    title = f"Daily {'energy means' if has_means else 'medians'} ({unit})"
    return charts.lines([row.date.day for row in found.days], series, axis, ticks), title


def _page_of_nodes(db: sqlite3.Connection, selection: Selection) -> tuple[list[str], int]:
    """Return the names on this page and the count of all nodes, without nodes retired before the period began."""
    names = [selection.node] if selection.node else stored_nodes.names(db, in_service_at=selection.start)
    if "all" in selection.given:
        return names, len(names)
    return names[NODES_ON_A_PAGE * (selection.page - 1) :][:NODES_ON_A_PAGE], len(names)


PAGES = {
    "history": Page((*FILTERS, "page"), _history),
    "passage": Page(review.PARAMETERS, review.passage),
    "end": Page(review.PARAMETERS, review.end),
    "scorecard": Page((*CARRIED, "page", "all"), _scorecard),
    "report": Page((*CARRIED, "month", "page", "all"), _report),
    "retire": Page(CARRIED, _retire),
}

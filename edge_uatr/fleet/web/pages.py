"""The pages that the server fills in: history, a passage, the scorecard and the report."""

import functools
import sqlite3
from collections.abc import Callable
from datetime import date
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jinja2

from edge_uatr.core.manifest import VESSEL
from edge_uatr.core.record.days import DAY_S
from edge_uatr.core.record.totals import Totals
from edge_uatr.fleet.views import passages, readiness, report, scorecard
from edge_uatr.fleet.views.days import days_of
from edge_uatr.fleet.views.matches import MatchDetails
from edge_uatr.fleet.views.nodes import NO_RECORD, nodes
from edge_uatr.fleet.views.selection import AIS, FILTERS, NO_SHIP, PERIOD, UNJUDGED, Selection
from edge_uatr.fleet.views.sound import Sound, life_of
from edge_uatr.fleet.web import charts, long_spectrogram

NODES_ON_A_PAGE = 10
USUAL_VERDICTS = "cargo", "passenger", "tanker", "tug", VESSEL
MOST_VERDICTS = 9
PICTURED_S = 93 * DAY_S

Context = dict[str, Any]


class Moment(NamedTuple):
    """When a page is asked for, and up to when the fleet has heard."""

    now: float
    heard_until: float


class Page(NamedTuple):
    """The parameters that it takes, and what gives its template's values."""

    parameters: tuple[str, ...]
    context: Callable[[sqlite3.Connection, Selection, Moment], Context]


def _history(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Context:
    return {
        "listening": selection.node and _listening(db, selection, moment.now),
        "rows": passages.latest(db, selection, moment.heard_until),
        "count": passages.count(db, selection),
        "missing": passages.missing(db, selection),
        "choices": {
            "type": passages.labels(db),
            "ais": AIS,
            "verdict": [UNJUDGED, *_verdicts(db), NO_SHIP],
        },
    }


def _listening(db: sqlite3.Connection, selection: Selection, now: float) -> Context:
    """One node's record for the chosen dates or, of a longer time, for its last `PICTURED_S`."""
    life = life_of(db, selection.node, now)
    end = min(selection.end, life.end)
    start = max(selection.start, life.launch)
    found = Sound.of(db, selection.node, max(start, end - PICTURED_S), end, now)
    times = passages.times(db, Selection(selection.given, found.start, found.end))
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


def _passage(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Context:
    """`node` and `id` name it. The other filters, with `only` for the node, say what its neighbours are."""
    shown = passages.one(db, selection.node, selection.given.get("id", ""), moment.heard_until)
    among = Selection({**selection.given, "node": selection.given.get("only", "")}, selection.start, selection.end)
    found, levels = passages.evidence(db, shown.passage), shown.passage.levels
    return {
        "shown": shown,
        "among": among,
        "newer": passages.neighbour(db, among, shown, is_older=False),
        "older": passages.neighbour(db, among, shown, is_older=True),
        "picture": found["picture"] and charts.cells(found["picture"], selection.zone),
        "clip": found["clip"],
        "spectrogram": found["clip"] and charts.spectrogram(found["clip"][1], found["clip"][2], selection.zone),
        "spectrum": levels and len(levels.bands) > 1 and charts.spectrum(levels),
        "ranges": shown.match and shown.match.tracks and _ranges(shown.match, selection),
        "verdicts": _verdicts(db),
    }


def _ranges(match: MatchDetails, selection: Selection) -> tuple[charts.Chart, charts.Axis]:
    times = [match.start + index * match.step_s for index in range(len(match.tracks[0].range_km))]
    axis, series = charts.Axis(times[0], times[-1]), [track.range_km for track in match.tracks]
    chart = charts.lines(times, [*series, [0]], axis, charts.time_ticks(axis, selection.zone))
    return chart._replace(paths=chart.paths[:-1]), axis


def _scorecard(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Context:
    names, total = _page_of_nodes(db, selection)
    rows = [(name, *scorecard.cards(db, name, selection), readiness.of(db, name)) for name in names]
    return {"rows": rows, "total": total}


def _report(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Context:
    month, selection = report.month_of(selection, moment.now)
    names, total = _page_of_nodes(db, selection)
    hours = report.LocalHours(selection)
    sheets = []
    for name in names:
        found = report.report(db, name, selection, hours, moment.now)
        frame = long_spectrogram.frame(name, found.sound, found.passage_times, selection.zone)
        lacks_record = any(node.lacks_record for node in nodes(db, moment.now, name))
        sheets.append((found, _daily_levels(found, month), frame, lacks_record))
    return {"month": month, "sheets": sheets, "total": total}


def _daily_levels(found: report.Report, month: date) -> tuple[charts.Chart, str] | None:
    """The days' energy means, in the unit of the last day that has any. Older releases stored only medians."""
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
    """Those that were not retired before the period began."""
    query = "SELECT node FROM nodes WHERE node = ?1 OR (?1 = '' AND coalesce(retired, ?2) >= ?2) ORDER BY node"
    names = [name for (name,) in db.execute(query, (selection.node, selection.start))]
    return names[NODES_ON_A_PAGE * (selection.page - 1) :][:NODES_ON_A_PAGE], len(names)


def _verdicts(db: sqlite3.Connection) -> list[str]:
    """The usual ones, and then the operator's own in the order of their first use, so that each keeps its key."""
    query = "SELECT verdict FROM passages WHERE verdict IS NOT NULL GROUP BY 1 ORDER BY min(rowid)"
    own = [verdict for (verdict,) in db.execute(query) if verdict != NO_SHIP]
    return list(dict.fromkeys([*USUAL_VERDICTS, *own]))[:MOST_VERDICTS]


PAGES = {
    "history": Page((*FILTERS, "page"), _history),
    "passage": Page((*FILTERS, "id", "only"), _passage),
    "scorecard": Page(("node", *PERIOD, "page"), _scorecard),
    "report": Page(("node", "month", "tz", "page"), _report),
}


def span(seconds: float) -> str:
    size, unit = next(((s, u) for s, u in ((86_400, "d"), (3600, "h"), (60, "min")) if seconds >= 2 * s), (1, "s"))
    return f"{round(seconds / size)} {unit}"


def passage_link(among: Selection, node: str, passage_id: str) -> str:
    return f"passage?{urlencode({'node': node, 'id': passage_id})}&{among.query(node='', only=among.node)}".rstrip("&")


templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
templates.filters["span"] = span
templates.globals |= {
    "passage_link": passage_link,
    "ENDINGS": passages.ENDINGS,
    "PAGE": passages.PAGE,
    "MOST_COUNTED": passages.MOST_COUNTED,
    "NODES_ON_A_PAGE": NODES_ON_A_PAGE,
    "NO_SHIP": NO_SHIP,
    "NO_RECORD": NO_RECORD,
}

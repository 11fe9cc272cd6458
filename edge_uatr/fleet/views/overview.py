"""Gathering the data that the live page shows."""

import sqlite3
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from edge_uatr.core.messages import Passage, decoded
from edge_uatr.core.record.days import HOUR_S
from edge_uatr.core.record.totals import Totals
from edge_uatr.fleet.history import metadata, record
from edge_uatr.fleet.history.nodes import supply_since
from edge_uatr.fleet.history.passages import counting, finding
from edge_uatr.fleet.views import passages, readiness
from edge_uatr.fleet.views.nodes import DEAF, NO_RECORD, SILENT, Node, nodes
from edge_uatr.fleet.views.selection import Selection

SHOWN_NODES = 200
SHOWN_PASSAGES = 25
COLUMNS = 120
"""The timeline is divided into about this many columns of time."""
LANES = 12
"""The timeline has a row for each of this many of the commonest labels."""
FRESH_WINDOW_S = 30.0
"""A node's latest window is shown as what it hears now only while the window is younger than this."""
NOTICE_S = 14 * 86_400
"""A notice about the history stays on the page for this long."""


def overview(db: sqlite3.Connection, now: float, heard_until: float, selection: Selection) -> dict[str, Any]:
    """Return the live page's data. The timeline and the passages are of the selected node, or else of all nodes."""
    hours, search = int(selection.given.get("hours", 24)), selection.given.get("search", "").casefold()
    everyone = nodes(db, heard_until)
    active, under_way = [node for node in everyone if node.is_live], _open_passages(db, now)
    rows = [_row(node, under_way.get(node.name), now) for node in (everyone if search else active)]
    matching = [row for row in rows if all(word in _searchable_text(row) for word in search.split())]
    focus = next((node for node in everyone if node.name == selection.node), None)
    by_name = {node.name: node for node in everyone}
    candidates = [focus] if focus else [by_name[row["name"]] for row in matching[:20]]
    metered = (_levels(db, node, now, hours) for node in candidates)
    return {
        "now": now,
        "total": len(active),
        "retired": sum(node.is_retired for node in everyone),
        "imported": [node.name for node in everyone if node.is_imported][:SHOWN_NODES],
        "matching": len(matching),
        "troubled": sum(1 for node in active if node.problems),
        "unwatched": sum(1 for row in rows if not row["is_watched"] and row["state"] not in ("retired", "imported")),
        "problems": Counter(problem for node in active for problem in node.problems),
        "notices": metadata.notices_since(db, now - NOTICE_S),
        "nodes": matching[:SHOWN_NODES],
        "chosen": focus,
        "record": focus and focus.lacks_record and NO_RECORD,
        "teaching": focus and readiness.advice(db, focus),
        "supply": focus and supply_since(db, focus.name, now - max(hours, 24) * HOUR_S),
        "timeline": _timeline(db, now, hours, focus),
        "missing": passages.missing(db, Selection(selection.given, now - hours * HOUR_S)),
        "passages": [
            _listed(shown) for shown in passages.latest(db, Selection(selection.given), heard_until, SHOWN_PASSAGES)
        ],
        "levels": next(filter(None, metered), None),
    }


def _open_passages(db: sqlite3.Connection, now: float) -> dict[str, Passage]:
    """Return each node's latest passage, if that passage has not ended."""
    found = (decoded(message, Passage) for message in finding.open_messages(db, since=now - 86_400))
    return {passage.node: passage for passage in found if passage}


def _row(node: Node, passage: Passage | None, now: float) -> dict[str, Any]:
    """Return a node's row in the table of nodes.

    The row has no label if the node is deaf or silent, or has neither a passage under way nor a fresh window, because
    an old label says nothing of the sea now.
    """
    window, can_hear = node.window, not node.problems.keys() & {DEAF, SILENT} and node.is_live
    is_passing = bool(can_hear and passage and passages.is_under_way(passage, node, now))
    is_fresh = window and window.time and now - window.time.timestamp() + node.clock_error_s < FRESH_WINDOW_S
    heard = passage if is_passing else window if can_hear and is_fresh else None
    health = node.health
    return {
        "name": node.name,
        "state": node.state,
        "seen": node.seen,
        "problems": node.problems,
        "lacks_record": node.lacks_record,
        "label": heard and heard.label,
        "confidence": heard and heard.confidence,
        "passing": passage.id if passage and is_passing else None,
        "is_watched": bool(node.health or is_fresh),
        "level": can_hear and _latest_level(node),
        "supply_v": health and health.supply_v,
        "charge_percent": health and health.charge_percent,
        "version": node.status and node.status.version,
        "model": node.model,
        "latency_ms": node.cost and node.cost.latency_ms,
        "energy_uwh": node.cost and node.cost.energy_uwh,
    }


def _latest_level(node: Node) -> tuple[float, str] | None:
    """Return the broadband level and its unit: the latest health's median, or else the latest summary's mean."""
    if node.health:
        return (levels.broadband[1], levels.unit) if (levels := node.health.levels) else None
    return (mean.broadband, mean.unit) if node.summary and (mean := node.summary.levels) else None


def _searchable_text(row: dict[str, Any]) -> str:
    """Return the text of a node's row that the search box is matched against."""
    state = [word for problem in row["problems"].items() for word in problem] or [row["state"]]
    return " ".join(
        [
            row["name"],
            *state,
            row["label"] or "",
            row["model"] or "",
            row["version"] or "",
            "passing" if row["passing"] else "",
        ]
    ).casefold()


def _listed(shown: passages.Shown) -> dict[str, Any]:
    passage, ship = shown.passage, shown.match and shown.match.ship
    own = "node", "id", "label", "confidence", "state", "duration_s", "several", "clock_synced", "rise_db"
    added = {
        "time": shown.stored.time,
        "caveat": shown.caveat,
        "ais": shown.stored.ais,
        "ship": ship and (ship.name or str(ship.mmsi)),
    }
    return {name: getattr(passage, name) for name in own} | added


def _timeline(db: sqlite3.Connection, now: float, hours: int, node: Node | None) -> dict[str, Any]:
    """Count the passages of each type by their start, in columns of equal time."""
    step_s = max(HOUR_S * hours // COLUMNS, 1) if hours <= 24 else HOUR_S * -(-hours // COLUMNS)
    count = hours * HOUR_S // step_s
    # A recording that is replayed faster than real time gives passages dated a little ahead of the clock.
    last = counting.last_time_before(db, now + HOUR_S / 4)
    start = (int(max(now, last) // step_s) + 1 - count) * step_s
    lanes = counting.by_step(db, node.name if node else "", start, step_s, count)
    busiest = sorted(lanes, key=lambda label: -sum(lanes[label]))[:LANES]
    return {
        "start": start,
        "step_s": step_s,
        "columns": count,
        "lanes": [[label, lanes[label]] for label in sorted(busiest)],
    }


def _levels(db: sqlite3.Connection, node: Node, now: float, hours: int) -> dict[str, Any] | None:
    """Return the node's latest band levels, if any, and its hourly energy means in the unit that it last used."""
    levels = node.health.levels if node.health else None
    edges = HOUR_S * (now // HOUR_S + np.arange(-max(hours, 24), 2))
    quarters = record.quarters(db, node.name, edges[0], edges[-1])
    if not (unit := levels.unit if levels else quarters[-1].unit if quarters else None):
        return None
    by_hour: dict[float, Totals] = defaultdict(Totals)
    for index, totals in (pair for each in quarters if each.unit == unit for pair in each.by(edges)):
        by_hour[edges.item(index)] = by_hour[edges.item(index)].plus(totals)
    history = [(hour, *totals.energy_means_db()) for hour, totals in sorted(by_hour.items()) if totals.energy_s]
    return {"node": node.name, "unit": unit, "bands": list(levels.bands.items()) if levels else [], "history": history}

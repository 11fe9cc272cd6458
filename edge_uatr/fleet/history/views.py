"""Reading the fleet's history: the state of each node, and what the page draws."""

import sqlite3
from collections import Counter
from typing import Any

import msgspec

from edge_uatr.core.messages import Alarm, Health, Model, Passage, Status, Summary, Window, decoded
from edge_uatr.fleet.history.store import HOUR_S

PROBLEMS: dict[Alarm, str] = {
    "no_audio": "deaf",
    "bad_signal": "deaf",
    "level_drop": "deaf",
    "spectrum_change": "deaf",
    "hum": "noisy",
    "clipping": "noisy",
    "hot": "hot",
    "throttled": "hot",
    "disk": "disk",
    "outbox": "backed up",
    "refused": "backed up",
    "name_clash": "name clash",
    "model": "model",
}
ALL_PROBLEMS = tuple(dict.fromkeys(("silent", *PROBLEMS.values(), "bad clock")))

LEAST_SILENCE_S = 180.0
BACKLOG = 200
CLOCK_ERROR_S = 60.0
SHOWN_NODES = 200
SHOWN_PASSAGES = 25
COLUMNS = 120
LANES = 12


class Node(msgspec.Struct):
    """A node's latest message of each type, and what is wrong with it."""

    name: str
    seen: float
    problems: dict[str, str]
    status: Status | None
    health: Health | None
    window: Window | None
    summary: Summary | None
    model_event: Model | None

    @property
    def state(self) -> str:
        return self.status.state if self.status else "unknown"

    @property
    def model(self) -> str | None:
        sources = [message for message in (self.health, self.window, self.summary, self.model_event) if message]
        return max(sources, key=lambda message: message.time or 0).model if sources else None

    @property
    def cost(self) -> Health | Window | Summary | None:
        """Whatever best tells a window's latency and energy."""
        return self.health if self.health and self.health.latency_ms else self.window or self.summary


def nodes(db: sqlite3.Connection, now: float) -> list[Node]:
    """Those with problems come first."""
    found = []
    query = "SELECT node, seen, clock_error_s, status, health, window, summary, model FROM nodes"
    kinds = Status, Health, Window, Summary, Model
    for name, seen, clock_error_s, *payloads in db.execute(query):
        latest: list[Any] = [payload and decoded(payload, kind) for payload, kind in zip(payloads, kinds, strict=True)]
        node = Node(name, seen, {}, *latest)
        node.problems = _problems(node, now, clock_error_s)
        found.append(node)
    return sorted(found, key=lambda node: (not node.problems, node.name))


def overview(db: sqlite3.Connection, now: float, hours: int, search: str, chosen: str) -> dict[str, Any]:
    """Everything on the page. The timeline and the passages are the `chosen` node's, or else the fleet's."""
    everyone = nodes(db, now)
    matching = [n for n in everyone if any(search.casefold() in text.casefold() for text in (n.name, *n.problems))]
    focus = next((node for node in everyone if node.name == chosen), None)
    metered = focus or next((node for node in matching if node.health and node.health.levels), None)
    where, values = ("label != '' AND node = ?", [chosen]) if focus else ("label != ''", [])
    latest = db.execute(f"SELECT message FROM passages WHERE {where} ORDER BY time DESC LIMIT {SHOWN_PASSAGES}", values)
    return {
        "now": now,
        "total": len(everyone),
        "matching": len(matching),
        "troubled": sum(1 for node in everyone if node.problems),
        "problems": Counter(problem for node in everyone for problem in node.problems),
        "nodes": [_row(node) for node in matching[:SHOWN_NODES]],
        "chosen": focus,
        "timeline": _timeline(db, now, hours, focus),
        "passages": [decoded(message, Passage) for (message,) in latest],
        "levels": metered and _levels(db, metered, now, hours),
    }


def _problems(node: Node, now: float, clock_error_s: float) -> dict[str, str]:
    problems, health = {}, node.health
    patience_s = max(LEAST_SILENCE_S, 2.5 * health.every_s if health else 0)
    if node.state in ("offline", "stopped"):
        problems["silent"] = "its connection was lost." if node.state == "offline" else "it was stopped."
    elif now - node.seen > patience_s:
        problems["silent"] = f"nothing for over {patience_s / 60:.0f} minutes."
    for alarm, why in health.alarms.items() if health else ():
        problems.setdefault(PROBLEMS[alarm], why)
    if health and health.outbox and health.outbox.waiting >= BACKLOG:
        problems.setdefault("backed up", f"{health.outbox.waiting} messages are waiting.")
    if abs(clock_error_s) > CLOCK_ERROR_S:
        problems["bad clock"] = (
            "its clock is ahead." if clock_error_s > 0 else "its clock is not synchronised, and behind."
        )
    return problems


def _row(node: Node) -> dict[str, Any]:
    return {
        "name": node.name,
        "state": node.state,
        "seen": node.seen,
        "problems": node.problems,
        "label": node.window and node.window.label,
        "confidence": node.window and node.window.confidence,
        "model": node.model,
        "latency_ms": node.cost and node.cost.latency_ms,
        "energy_uwh": node.cost and node.cost.energy_uwh,
    }


def _timeline(db: sqlite3.Connection, now: float, hours: int, node: Node | None) -> dict[str, Any]:
    """Passages by type, counted by their start in columns of equal time."""
    step_s = max(HOUR_S * hours // COLUMNS, 1) if hours <= 24 else HOUR_S * -(-hours // COLUMNS)
    count = hours * HOUR_S // step_s
    # A replay at speed runs a little ahead of the clock.
    (last,) = db.execute("SELECT max(time) FROM passages WHERE time < ?", (now + HOUR_S / 4,)).fetchone()
    start = (int(max(now, last or 0) // step_s) + 1 - count) * step_s
    if node or hours <= 24:
        source = f"SELECT time, label, 1 AS count FROM passages WHERE time >= ?1 {'AND node = ?4' if node else ''}"
    else:
        source = "SELECT hour * 3600 AS time, label, count FROM passage_hours WHERE hour >= ?1 / 3600 AND count"
    query = f"""
        SELECT label, CAST((time - ?1) / ?2 AS INTEGER) AS i, sum(count) FROM ({source})
        WHERE i < ?3 AND label != '' GROUP BY 1, 2
    """
    lanes: dict[str, list[int]] = {}
    for label, column, passages in db.execute(query, (start, step_s, count, *([node.name] if node else []))):
        lanes.setdefault(label, [0] * count)[column] = passages
    busiest = sorted(lanes, key=lambda label: -sum(lanes[label]))[:LANES]
    return {
        "start": start,
        "step_s": step_s,
        "columns": count,
        "lanes": [[label, lanes[label]] for label in sorted(busiest)],
    }


def _levels(db: sqlite3.Connection, node: Node, now: float, hours: int) -> dict[str, Any] | None:
    if not (node.health and (levels := node.health.levels)):
        return None
    query = """
        SELECT hour * 3600, sum(broadband) / sum(level_s), sum(band_63) / sum(level_s), sum(band_125) / sum(level_s)
        FROM audio_hours WHERE node = ? AND hour >= ? AND unit = ? AND level_s GROUP BY hour
    """
    history = db.execute(query, (node.name, now // HOUR_S - max(hours, 24), levels.unit)).fetchall()
    return {"node": node.name, "unit": levels.unit, "bands": list(levels.bands.items()), "history": history}

"""Deciding what the operator should be told. Each alert is written once, under a key of its own."""

import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode

from edge_uatr.core.messages import Passage, decoded
from edge_uatr.fleet.views.nodes import MISSING, Node, nodes
from edge_uatr.fleet.views.passages import UNHEARD_S

NEWS_FOR_S = 3600.0
SETTLE_S, LOSSES_SETTLE_S = 15.0, 300.0
"""How long a node's problems must stand. Lost passages mostly come when they are asked for."""
FLAPPING_CHANGES, FLAPPING_WITHIN_S = 4, 3600.0


class Alert(NamedTuple):
    """As the table of alerts holds it."""

    key: str
    time: float
    title: str
    body: str
    path: str


def passage_alerts(db: sqlite3.Connection, types: Collection[str], now: float) -> Iterator[Alert]:
    """A passage that the model alone opened may be the site's own sound, and is never one."""
    query = f"""
        SELECT message, ais FROM passages WHERE time > ?1 - 3 * {UNHEARD_S} AND time + duration_s > ?1 - {NEWS_FOR_S}
        AND label != '' AND (ais = 'none' OR label IN ({", ".join("?" * len(types))}))
        AND iif(ais = 'none', 'no AIS ', 'type ') || node || ' ' || id NOT IN (SELECT key FROM alerts)
    """
    for payload, ais in db.execute(query, (now, *types)).fetchall():
        if (passage := decoded(payload, Passage)) and not passage.no_history:
            kind, what = ("no AIS", "a ship with no AIS") if ais == "none" else ("type", f"a {passage.label}")
            verb = "passed" if passage.state == "end" else "is passing"
            rise = "" if passage.rise_db is None else f", {passage.rise_db:.0f} dB above the quiet"
            body = f"From {passage.time:%Y-%m-%d %H:%M} UTC, heard as {passage.label} ({passage.confidence:.2f}){rise}."
            path = f"passage?{urlencode({'node': passage.node, 'id': passage.id})}"
            yield Alert(f"{kind} {passage.node} {passage.id}", now, f"{passage.node}: {what} {verb}", body, path)


@dataclass
class _Course:
    problems: str
    changes: list[float] = field(default_factory=list)
    """When its problems changed, within the last hour."""
    is_flapping: bool = False


class Troubles:
    """Follows each node's problems. A node that keeps changing gets one alert for that, and another once it settles."""

    def __init__(self) -> None:
        self._courses: dict[str, _Course] = {}

    def alerts(self, db: sqlite3.Connection, now: float, heard_until: float) -> Iterator[tuple[str, str, Alert]]:
        """Each with its node, and with what to remember as told."""
        told = dict(db.execute("SELECT node, problems FROM told"))
        for node in nodes(db, heard_until):
            problems, before = ", ".join(sorted(node.problems)), told.get(node.name, "")
            course = self._courses.setdefault(node.name, _Course(problems, [now], is_flapping=before == "flapping"))
            if problems != course.problems:
                course.changes = [*(at for at in course.changes if now - at < FLAPPING_WITHIN_S), now]
                course.problems = problems
            if not node.is_retired and (found := self._news(node, course, before, now)):
                remembered, title, body = found
                path = f"#{urlencode({'node': node.name})}"
                yield node.name, remembered, Alert(f"node {node.name} {now}", now, f"{node.name}: {title}", body, path)

    def _news(self, node: Node, course: _Course, told: str, now: float) -> tuple[str, str, str] | None:
        reasons = " ".join(f"{name.capitalize()}: {why}" for name, why in node.problems.items()) or "It is well now."
        if len(course.changes) > FLAPPING_CHANGES and not course.is_flapping:
            course.is_flapping = True
            return "flapping", "keeps going in and out of trouble", f"{reasons} There is no more until it settles."
        is_only_losses = course.problems == MISSING and not told
        settle_s = FLAPPING_WITHIN_S / 2 if course.is_flapping else LOSSES_SETTLE_S if is_only_losses else SETTLE_S
        if course.problems == told or now - course.changes[-1] < settle_s:
            return None
        if course.is_flapping:
            course.is_flapping, course.changes = False, course.changes[-1:]
        return course.problems, course.problems or "recovered", reasons

"""Deciding what the operator should be told. Each alert is written once, under a key of its own."""

import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlencode

from edge_uatr.core.messages import Passage, decoded
from edge_uatr.fleet.views.nodes import ALL_PROBLEMS, MISSING, nodes
from edge_uatr.fleet.views.passages import UNHEARD_S

NEWS_FOR_S = 3600.0
SETTLE_S, LOSSES_SETTLE_S = 15.0, 300.0
"""How long a node's problems must stand. Lost passages mostly come when they are asked for."""
FLAPPING_CHANGES, FLAPPING_WITHIN_S = 4, 3600.0
FLAPPING = "on and off"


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
    """Of one problem of one node."""

    is_present: bool
    changes: list[float]
    """When it came or went, within the last hour."""

    def follow(self, is_present: bool, now: float) -> None:
        if is_present != self.is_present:
            self.is_present = is_present
            self.changes = [*(at for at in self.changes if now - at < FLAPPING_WITHIN_S), now]

    def words(self, name: str, told: Collection[str], now: float) -> str | None:
        """What the operator should now believe of it."""
        flapping, stood_s = f"{name} {FLAPPING}", now - self.changes[-1]
        if (flapping in told or len(self.changes) > FLAPPING_CHANGES) and stood_s < FLAPPING_WITHIN_S / 2:
            return flapping
        is_settled = stood_s >= (LOSSES_SETTLE_S if name == MISSING and self.is_present else SETTLE_S)
        return name if (self.is_present if is_settled else name in told) else None


class Troubles:
    """Follows each problem of each node. One that keeps coming and going is told once as that, and hides no other."""

    def __init__(self) -> None:
        self._courses: dict[tuple[str, str], _Course] = {}

    def alerts(self, db: sqlite3.Connection, now: float) -> Iterator[tuple[str, str, Alert]]:
        """Each with its node, and with what to remember as told."""
        all_told = dict(db.execute("SELECT node, problems FROM told"))
        for node in (node for node in nodes(db, now) if not node.is_retired):
            before = all_told.get(node.name, "")
            told, beliefs = before.split(", "), []
            for name in ALL_PROBLEMS:
                if name in node.problems or name in before or (node.name, name) in self._courses:
                    course = self._courses.setdefault((node.name, name), _Course(name in node.problems, [now]))
                    course.follow(name in node.problems, now)
                    beliefs.append(course.words(name, told, now))
            if (problems := ", ".join(filter(None, beliefs))) != before:
                reasons = " ".join(f"{name.capitalize()}: {why}" for name, why in node.problems.items())
                title, path = f"{node.name}: {problems or 'recovered'}", f"#{urlencode({'node': node.name})}"
                yield (
                    node.name,
                    problems,
                    Alert(f"node {node.name} {now}", now, title, reasons or "It is well now.", path),
                )

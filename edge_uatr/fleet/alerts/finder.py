"""Deciding what the operator should be told. Each alert is written once, under a key of its own."""

import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from urllib.parse import urlencode

from edge_uatr.core.messages import Passage, decoded
from edge_uatr.fleet.history import alerts
from edge_uatr.fleet.history import nodes as stored_nodes
from edge_uatr.fleet.history.alerts import Alert, Rank, problems_told
from edge_uatr.fleet.history.passages import finding
from edge_uatr.fleet.views.matches import MatchDetails
from edge_uatr.fleet.views.nodes import ALL_PROBLEMS, MISSING, STILL_SENDING, nodes

NO_AIS = "no AIS "
"""The key of an alert for a ship with no AIS begins with this, and goes on with the node and the passage's id."""
NEWS_FOR_S = 3600.0
"""A passage can raise an alert for up to this long after it was last heard."""
TAKEN_BACK_WITHIN_S = 86_400.0
"""A "no AIS" alert can be taken back for up to this long after it was made."""
DOUBT_SETTLES_S = 1200.0
"""A match of `unknown` takes back a "no AIS" alert only this long after the passage has ended.

Before then, the match is often `unknown` only because the next AIS reports have yet to come.
"""
SETTLE_S = 15.0
"""A node's problem must be present, or gone, for this long before the operator is told."""
LOSSES_SETTLE_S = 300.0
"""Passages must stay missing for this long before the operator is told, since most come when they are asked for."""
FLAPPING_CHANGES, FLAPPING_WITHIN_S = 4, 3600.0
"""A problem that comes or goes more than this many times within this long is reported as "on and off"."""
FLAPPING = "on and off"


def passage_alerts(db: sqlite3.Connection, types: Collection[str], now: float) -> Iterator[Alert]:
    """Yield an alert for each recent passage that has no AIS or is of one of these types, and has had no such alert.

    A passage that the model alone opened may be the site's own sound, and never raises an alert.
    """
    for stored in finding.alert_candidates(db, types, since=now - NEWS_FOR_S):
        ais, key = stored.ais, f"{NO_AIS if stored.ais == 'none' else 'type '}{stored.node} {stored.id}"
        if alerts.is_known(db, key) or not _is_watched(db, stored.node):
            continue
        if (passage := decoded(stored.message, Passage)) and not passage.no_history:
            what = "a ship with no AIS" if ais == "none" else f"a {passage.label}"
            verb = "passed" if passage.state == "end" else "is passing"
            rise = "" if passage.rise_db is None else f", {passage.rise_db:.0f} dB above the quiet"
            body = f"From {passage.time:%Y-%m-%d %H:%M} UTC, heard as {passage.label} ({passage.confidence:.2f}){rise}."
            title = f"{passage.node}: {what} {verb}"
            yield Alert(key, now, title, body, _path_of(passage), Rank.NO_AIS if ais == "none" else Rank.CHOSEN_TYPE)


def alerts_taken_back(db: sqlite3.Connection, now: float) -> Iterator[Alert]:
    """Yield a retraction of each "no AIS" alert of the last day that has proved wrong, or is no longer sure."""
    for key in alerts.keys_since(db, NO_AIS, now - TAKEN_BACK_WITHIN_S):
        node, _, passage_id = key.removeprefix(NO_AIS).rpartition(" ")
        stored = None if alerts.is_known(db, f"not {key}") else finding.one(db, node, passage_id)
        if not (stored and stored.ended and stored.ais != "none"):
            continue
        passage = decoded(stored.message, Passage)
        if passage and (why := _why_taken_back(passage, decoded(stored.details or b"", MatchDetails), now)):
            body = f"This concerns the passage from {passage.time:%Y-%m-%d %H:%M} UTC: {why}."
            title = f'{node}: the "no AIS" alert is taken back'
            yield Alert(f"not {key}", now, title, body, _path_of(passage), Rank.TAKEN_BACK)


def _is_watched(db: sqlite3.Connection, node: str) -> bool:
    return bool((stored := stored_nodes.one(db, node)) and stored.retired is None and not stored.is_imported)


def _why_taken_back(passage: Passage, match: MatchDetails | None, now: float) -> str | None:
    if not passage.is_a_ships_end:
        return "it was the site's own sound"
    if match and match.ship:
        return f"it was {match.ship.name or f'MMSI {match.ship.mmsi}'}"
    is_settled = passage.time and now > passage.time.timestamp() + passage.duration_s + DOUBT_SETTLES_S
    return match.why_unknown if match and is_settled else None


def _path_of(passage: Passage) -> str:
    return f"passage?{urlencode({'node': passage.node, 'id': passage.id})}"


@dataclass
class _ProblemHistory:
    """How one problem of one node has come and gone."""

    is_present: bool
    changes: list[float]
    """These are the times at which the problem came or went, in the hour up to its latest change."""

    def follow(self, is_present: bool, now: float) -> None:
        if is_present != self.is_present:
            self.is_present = is_present
            self.changes = [*(at for at in self.changes if now - at < FLAPPING_WITHIN_S), now]

    def words(self, name: str, told: Collection[str], now: float) -> str | None:
        """Return how the problem should now be reported: by its name, as "on and off", or (None) not at all."""
        flapping, stood_s = f"{name} {FLAPPING}", now - self.changes[-1]
        if (flapping in told or len(self.changes) > FLAPPING_CHANGES) and stood_s < FLAPPING_WITHIN_S / 2:
            return flapping
        is_settled = stood_s >= (LOSSES_SETTLE_S if name == MISSING and self.is_present else SETTLE_S)
        return name if (self.is_present if is_settled else name in told) else None


class Troubles:
    """A tracker of each problem of each node.

    A problem that keeps coming and going is reported once as "on and off", and does not hide the node's other problems.
    """

    def __init__(self) -> None:
        self._histories: dict[tuple[str, str], _ProblemHistory] = {}

    def alerts(self, db: sqlite3.Connection, now: float) -> Iterator[tuple[str, str, Alert]]:
        """Yield the name, the problems to record as told, and an alert, for each node whose problems have changed."""
        all_told = problems_told(db)
        for node in (node for node in nodes(db, now) if node.is_live and STILL_SENDING not in node.problems):
            before = all_told.get(node.name, "")
            told, beliefs = before.split(", "), []
            for name in ALL_PROBLEMS:
                if name in node.problems or name in before or (node.name, name) in self._histories:
                    history = self._histories.setdefault(
                        (node.name, name), _ProblemHistory(name in node.problems, [now])
                    )
                    history.follow(name in node.problems, now)
                    beliefs.append(history.words(name, told, now))
            if (problems := ", ".join(filter(None, beliefs))) != before:
                reasons = " ".join(f"{name.capitalize()}: {why}" for name, why in node.problems.items())
                title, path = f"{node.name}: {problems or 'recovered'}", f"#{urlencode({'node': node.name})}"
                yield (
                    node.name,
                    problems,
                    Alert(f"node {node.name} {now}", now, title, reasons or "It is well now.", path, Rank.NODE),
                )

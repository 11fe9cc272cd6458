"""Each node's latest messages, and what is wrong with it."""

import sqlite3
from typing import Any

import msgspec

from edge_uatr.core.messages import Health, Model, Status, Summary, Window, decoded

PROBLEMS = {
    "no_audio": "deaf",
    "bad_signal": "deaf",
    "level_drop": "deaf",
    "spectrum_change": "deaf",
    "dropouts": "dropouts",
    "hum": "noisy",
    "clipping": "noisy",
    "hot": "hot",
    "throttled": "hot",
    "battery": "battery",
    "disk": "disk",
    "outbox": "backed up",
    "refused": "backed up",
    "name_clash": "name clash",
    "model": "model",
}
"""By alarm. One from a later release is `OTHER`."""
SILENT, BAD_CLOCK, MISSING, OTHER = "silent", "bad clock", "missing passages", "other"
ALL_PROBLEMS = tuple(dict.fromkeys((SILENT, *PROBLEMS.values(), BAD_CLOCK, MISSING, OTHER)))

NO_RECORD = (
    "this node sends no record of the sound, so it has no hours or levels. "
    "Add summary to its link.send, or upgrade it if it is older than 0.3.0."
)

LEAST_SILENCE_S = 180.0
BACKLOG = 200
CLOCK_ERROR_S = 60.0
MISSING_FOR_S = 86_400.0
"""How long a lost passage counts as a problem. It stays in the counts."""


class Node(msgspec.Struct):
    """A node's latest message of each type, and what is wrong with it."""

    name: str
    seen: float
    clock_error_s: float
    status_at: float
    is_retired: bool
    missing: int
    problems: dict[str, str]
    status: Status | None
    health: Health | None
    window: Window | None
    summary: Summary | None
    model_event: Model | None

    @property
    def state(self) -> str:
        return "retired" if self.is_retired else self.status.state if self.status else "unknown"

    @property
    def model(self) -> str | None:
        sources = [message for message in (self.health, self.window, self.summary, self.model_event) if message]
        return max(sources, key=lambda message: message.time or 0).model if sources else None

    @property
    def lacks_record(self) -> bool:
        """Whether its config leaves out `summary`, or it is of a release whose summaries hold no record."""
        return bool(self.status and not self.status.summary_every_s)

    @property
    def cost(self) -> Health | Window | Summary | None:
        """Whatever best tells a window's latency and energy."""
        return self.health if self.health and self.health.latency_ms else self.window or self.summary


def nodes(db: sqlite3.Connection, heard_until: float, only: str = "") -> list[Node]:
    """Those with problems come first. Silence after `heard_until` is the broker's, and no node's."""
    losses = "SELECT node, count(*), sum(time > ?) FROM missing WHERE ?2 IN ('', node) GROUP BY node"
    missing = {node: counts for node, *counts in db.execute(losses, (heard_until - MISSING_FOR_S, only))}
    query = f"""
        SELECT node, seen, clock_error_s, status_at, retired, status, health, window, summary, model FROM nodes
        {"WHERE node = ?" if only else ""}
    """
    found, kinds = [], (Status, Health, Window, Summary, Model)
    for name, seen, clock_error_s, status_at, retired, *payloads in db.execute(query, [only] if only else []):
        latest: list[Any] = [payload and decoded(payload, kind) for payload, kind in zip(payloads, kinds, strict=True)]
        ever, lately = missing.get(name, (0, 0))
        node = Node(name, seen, clock_error_s, status_at, retired is not None, ever, {}, *latest)
        if node.status and node.status.health_every_s == 0:
            node.health = None  # It is from before the config left it out.
        if not node.is_retired:
            node.problems = _problems(node, heard_until, lately)
        found.append(node)
    return sorted(found, key=lambda node: (not node.problems, node.name))


def _problems(node: Node, heard_until: float, missing: int) -> dict[str, str]:
    problems, health = {}, node.health
    if node.state == "stopped":
        problems[SILENT] = "it was stopped."
    elif node.state == "offline" and node.status_at <= heard_until:
        problems[SILENT] = "its connection was lost."
    elif (patience_s := _patience_s(node)) and heard_until - node.seen > patience_s:
        problems[SILENT] = f"nothing for over {patience_s / 60:.0f} minutes."
    for alarm, why in health.alarms.items() if health else ():
        problems.setdefault(PROBLEMS.get(alarm, OTHER), why if alarm in PROBLEMS else f"{alarm}: {why}")
    if health and health.outbox and health.outbox.waiting >= BACKLOG:
        problems.setdefault("backed up", f"{health.outbox.waiting} messages are waiting.")
    if abs(node.clock_error_s) > CLOCK_ERROR_S:
        problems[BAD_CLOCK] = f"its clock is {'ahead' if node.clock_error_s > 0 else 'not synchronised, and behind'}."
    if missing:
        problems[MISSING] = f"{missing} of the last day's did not arrive."
    return problems


def _patience_s(node: Node) -> float | None:
    """None for a node that sends nothing regularly. Only its last will can tell of its death."""
    status = node.status
    if status and status.health_every_s is not None:
        return max(LEAST_SILENCE_S, 2.5 * status.health_every_s) if status.health_every_s else None
    every_s = node.health.every_s if node.health else node.summary.duration_s if node.summary else 0
    return max(LEAST_SILENCE_S, 2.5 * every_s) if every_s or node.window else None

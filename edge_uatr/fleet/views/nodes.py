"""Reading each node's latest messages, and working out the node's problems from them."""

import math
import sqlite3
from collections.abc import Iterator

import msgspec

from edge_uatr.core.manifest import FAULT
from edge_uatr.core.messages import Health, Model, Status, Summary, Window, decoded
from edge_uatr.fleet.history import losses, wrong_types
from edge_uatr.fleet.history import nodes as stored_nodes

SILENT, DEAF, LOW_VOLTAGE, WRONG_TYPES = "silent", "deaf", "low voltage", "wrong types"
BAD_CLOCK, MISSING, STILL_SENDING, OTHER = "bad clock", "missing passages", "still sending", "other"
ALL_PROBLEMS = (
    *(SILENT, DEAF, "battery", LOW_VOLTAGE, "disk", WRONG_TYPES, "model", "name clash", BAD_CLOCK, MISSING),
    *("dropouts", "backed up", "hot", "noisy", OTHER, STILL_SENDING),
)
"""These are all the problems that a node can have, with the worst first."""
PROBLEMS = {
    **dict.fromkeys(("no_audio", "bad_signal", "level_drop", "spectrum_change"), DEAF),
    **dict.fromkeys(("hum", "clipping"), "noisy"),
    **dict.fromkeys(("outbox", "refused"), "backed up"),
    **{alarm: alarm.replace("_", " ") for alarm in ("dropouts", "hot", "battery", "disk", "name_clash", "model")},
    "throttled": LOW_VOLTAGE,
}
"""This maps each of a node's alarms to the problem that is shown. An alarm from a later release becomes `OTHER`."""
UNDER_VOLTAGE_BITS = 0x10001
"""These bits of a Raspberry Pi's `get_throttled` say that its voltage is too low, or has been."""

NO_RECORD = (
    "this node sends no record of the sound, so it has no hours or levels. "
    "Add summary to its link.send, or upgrade it if it is older than 0.3.0."
)

LEAST_SILENCE_S = 180.0
"""A node is not called silent for lack of messages until at least this long after its last one."""
BACKLOG = 200
"""A node is "backed up" if at least this many messages wait in its outbox."""
CLOCK_ERROR_S = 60.0
"""A node has a "bad clock" if its clock is wrong by more than this."""
MISSING_FOR_S = 86_400.0
"""A lost passage is a problem of its node for this long. Afterwards the passage is still counted as missing."""


class Node(msgspec.Struct):
    """A node's latest message of each type, and its problems."""

    name: str
    seen: float
    clock_error_s: float
    status_at: float
    is_retired: bool
    is_imported: bool
    """True if the node is known only from imported recordings. Such a node is never live, and has no problems."""
    missing: int
    """This many of the node's passages were sent but have not arrived."""
    problems: dict[str, str]
    """This maps each of the node's problems to its reason, with the worst problem first."""
    status: Status | None
    health: Health | None
    window: Window | None
    summary: Summary | None
    model_event: Model | None

    @property
    def state(self) -> str:
        if self.is_imported or self.is_retired:
            return "imported" if self.is_imported else "retired"
        return self.status.state if self.status else "unknown"

    @property
    def is_live(self) -> bool:
        """Whether the live page, the alerts and /metrics watch this node."""
        return not (self.is_retired or self.is_imported)

    @property
    def model(self) -> str | None:
        sources = [message for message in (self.health, self.window, self.summary, self.model_event) if message]
        return max(sources, key=lambda message: message.time or 0).model if sources else None

    @property
    def lacks_record(self) -> bool:
        """Whether the node sends no sound record, because its config omits `summary` or its release is too old."""
        return bool(self.status and not self.status.summary_every_s)

    @property
    def patience_s(self) -> float | None:
        """How long the node may send nothing before it is called silent.

        This is None for a node that sends nothing regularly. Only the MQTT last will can show that such a node has
        died.
        """
        if (status := self.status) and status.health_every_s is not None:
            every_s = status.health_every_s or status.summary_every_s or 0
        else:
            every_s = self.health.every_s if self.health else self.summary.duration_s if self.summary else 0
        return max(LEAST_SILENCE_S, 2.5 * every_s) if every_s or self.window else None

    @property
    def cost(self) -> Health | Window | Summary | None:
        """The message that best reports the latency and the energy of classifying one window."""
        return self.health if self.health and self.health.latency_ms else self.window or self.summary


def nodes(db: sqlite3.Connection, heard_until: float, only: str = "") -> list[Node]:
    """Return all nodes, or the one named by `only`, with the node that has the worst problem first.

    The fleet has received nothing since `heard_until`, so silence after that time is not held against a node.
    """
    missing = losses.passages_missing(db, only, since=heard_until - MISSING_FOR_S)
    found, wrong = [], wrong_types.all_known(db)
    for stored in filter(None, [stored_nodes.one(db, only)]) if only else stored_nodes.everyone(db):
        ever, lately = missing.get(stored.node, (0, 0))
        node = Node(
            name=stored.node,
            seen=stored.seen,
            clock_error_s=stored.clock_error_s,
            status_at=stored.status_at,
            is_retired=False,
            is_imported=bool(stored.is_imported),
            missing=ever,
            problems={},
            status=_latest(stored.status, Status),
            health=_latest(stored.health, Health),
            window=_latest(stored.window, Window),
            summary=_latest(stored.summary, Summary),
            model_event=_latest(stored.model, Model),
        )
        if node.status and node.status.health_every_s == 0:
            node.health = None  # The stored health dates from before the node's config switched health off.
        troubles = list(_troubles(node, heard_until, lately, wrong.get((node.name, node.model or ""))))
        if stored.retired is not None:
            node.is_retired = stored.seen <= stored.retired or any(problem == SILENT for problem, _ in troubles)
            troubles.append((STILL_SENDING, "it was retired. Switch it off, or bring it back."))
        for problem, why in sorted(troubles, key=lambda each: ALL_PROBLEMS.index(each[0])) if node.is_live else ():
            node.problems[problem] = f"{node.problems[problem]} Also, {why}" if problem in node.problems else why
        found.append(node)
    return sorted(found, key=lambda node: (min(map(ALL_PROBLEMS.index, node.problems), default=math.inf), node.name))


def _latest[T](payload: bytes | None, kind: type[T]) -> T | None:
    return decoded(payload, kind) if payload else None


def _troubles(node: Node, heard_until: float, missing: int, wrong: str | None) -> Iterator[tuple[str, str]]:
    """Yield each of the node's problems with a reason. One problem may be yielded with several reasons."""
    health = node.health
    if why := _why_silent(node, heard_until):
        yield SILENT, why
    elif not health and (why := _why_deaf_without_health(node, heard_until)):
        yield DEAF, why
    for alarm, why in health.alarms.items() if health else ():
        is_heat = alarm == "throttled" and health and health.throttled and not health.throttled & UNDER_VOLTAGE_BITS
        yield "hot" if is_heat else PROBLEMS.get(alarm, OTHER), why if alarm in PROBLEMS else f"{alarm}: {why}"
    if health and health.outbox and health.outbox.waiting >= BACKLOG:
        yield "backed up", f"{health.outbox.waiting} messages are waiting."
    if abs(node.clock_error_s) > CLOCK_ERROR_S:
        yield BAD_CLOCK, f"its clock is {'ahead' if node.clock_error_s > 0 else 'not synchronised, and behind'}."
    if missing:
        yield MISSING, f"{missing} of the last day's passages did not arrive."
    if wrong:
        yield WRONG_TYPES, wrong


def _why_silent(node: Node, heard_until: float) -> str | None:
    if node.state == "stopped":
        return "it was stopped."
    if node.state == "offline" and node.status_at <= heard_until:
        return "its connection was lost."
    if (patience_s := node.patience_s) and heard_until - node.seen > patience_s:
        return f"nothing for over {patience_s / 60:.0f} minutes."
    return None


def _why_deaf_without_health(node: Node, heard_until: float) -> str | None:
    """Return why a node that sends no health seems deaf, judged by its running boot's windows and summaries."""
    status, window, summary = node.status, node.window, node.summary
    if window and window.time and (not status or status.boot == window.boot):
        age_s = heard_until - window.time.timestamp() + node.clock_error_s
        if window.label == FAULT:
            return "its windows are faults."
        if age_s <= LEAST_SILENCE_S:
            return None
        if not (status and status.bytes_per_day):  # A budget may hold windows back.
            return "its windows have stopped."
    is_of_this_boot = summary and (not status or status.boot == summary.boot)
    return "its last summary has no audio." if summary and is_of_this_boot and summary.heard_s == 0 else None

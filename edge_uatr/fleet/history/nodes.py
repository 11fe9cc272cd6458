"""The nodes in the history: each node's latest messages, when it was last heard from, and its hourly power readings."""

import sqlite3
from typing import NamedTuple

from edge_uatr.core.messages import Health, Message
from edge_uatr.core.record.days import HOUR_S


class StoredNode(NamedTuple):
    """A node's row in the history. The last five fields hold its latest message of each type, as it was sent."""

    node: str
    seen: float
    """This is the latest time at which the node is known to have been alive."""
    clock_error_s: float
    """The node's clock is this far ahead of the fleet's."""
    status_at: float
    retired: float | None
    """This is when the operator retired the node, or None if the node is in service."""
    is_imported: bool
    has_counted: bool
    """Whether the node has ever said how many passages it had sent."""
    status: bytes | None
    health: bytes | None
    window: bytes | None
    summary: bytes | None
    model: bytes | None


_SELECT = f"SELECT {', '.join(StoredNode._fields)} FROM nodes"


def everyone(db: sqlite3.Connection) -> list[StoredNode]:
    return list(map(StoredNode._make, db.execute(_SELECT)))


def one(db: sqlite3.Connection, node: str) -> StoredNode | None:
    return next(map(StoredNode._make, db.execute(f"{_SELECT} WHERE node = ?", (node,))), None)


def names(db: sqlite3.Connection, in_service_at: float = 0) -> list[str]:
    """Return the nodes' names in order, leaving out the nodes that were retired before `in_service_at`."""
    query = "SELECT node FROM nodes WHERE coalesce(retired, ?1) >= ?1 ORDER BY node"
    return [name for (name,) in db.execute(query, (in_service_at,))]


def last_heard(db: sqlite3.Connection) -> float:
    """Return when the fleet last heard from any node, or 0 if it never has. Imported stations do not count."""
    query = "SELECT coalesce(max(max(seen, status_at)), 0) FROM nodes WHERE NOT is_imported"
    return float(db.execute(query).fetchone()[0])


def last_recorded(db: sqlite3.Connection, node: str) -> float | None:
    """Return a time just before an imported station's recordings end, or None for a node that is not imported.

    With a blank `node`, return the latest such time, or None unless every node is imported.
    """
    query = "SELECT iif(min(is_imported), max(seen) - 60, NULL) FROM nodes WHERE ? IN ('', node)"
    (time,) = db.execute(query, (node,)).fetchone()
    return max(0.0, time) if time else None


def note_alive(db: sqlite3.Connection, node: str, made: float | None, now: float, is_recovered: bool) -> None:
    """Record that a node was alive at `made` by its own clock or, if `made` is None, that it is alive now.

    The node stops being an imported station, unless the message was recovered from its memory card.
    """
    note = """
        INSERT INTO nodes (node, seen) VALUES (:node, min(coalesce(:made, :now), :now))
        ON CONFLICT DO UPDATE SET seen = max(seen, min(coalesce(:made - clock_error_s, :now), :now)),
            is_imported = is_imported AND :is_recovered
    """
    db.execute(note, {"node": node, "made": made, "now": now, "is_recovered": is_recovered})


def note_station(db: sqlite3.Connection, node: str, recorded_until: float = 0) -> None:
    """Add the node as a station of imported recordings if it is unknown, and record how far they reach.

    The node stays such a station until it sends a message itself.
    """
    db.execute("INSERT OR IGNORE INTO nodes (node, seen, is_imported) VALUES (?, 0, 1)", (node,))
    db.execute("UPDATE nodes SET seen = max(seen, ?) WHERE node = ? AND is_imported", (recorded_until, node))


def keep_latest(db: sqlite3.Connection, message: Message, payload: bytes) -> None:
    db.execute(f"UPDATE nodes SET {message.type} = ? WHERE node = ?", (payload, message.node))


def keep_status(db: sqlite3.Connection, node: str, payload: bytes, time: float) -> None:
    db.execute("UPDATE nodes SET (status, status_at) = (?, ?) WHERE node = ?", (payload, time, node))


def note_clock_error(db: sqlite3.Connection, node: str, error_s: float) -> None:
    db.execute("UPDATE nodes SET clock_error_s = ? WHERE node = ?", (error_s, node))


def note_counted(db: sqlite3.Connection, node: str) -> bool:
    """Note that the node has said how many passages it has sent. Return whether that is the first time."""
    return bool(db.execute("UPDATE nodes SET has_counted = 1 WHERE node = ? AND NOT has_counted", (node,)).rowcount)


def retire(db: sqlite3.Connection, node: str, when: float | None) -> bool:
    """Retire the node as of `when`, or put it back in service if `when` is None. Return whether the node exists."""
    return bool(db.execute("UPDATE nodes SET retired = ? WHERE node = ?", (when, node)).rowcount)


def keep_supply(db: sqlite3.Connection, health: Health, sent: float) -> None:
    supply = health.supply_v, health.charge_percent, health.used_wh
    if any(value is not None for value in supply):
        replace = "REPLACE INTO supply_hours (node, hour, volts, charge_percent, used_wh) VALUES (?, ?, ?, ?, ?)"
        db.execute(replace, (health.node, int(sent // HOUR_S), *supply))


def supply_since(db: sqlite3.Connection, node: str, start: float) -> list[tuple[float, ...]]:
    """Return each hour's time with its last volts, charge and watt-hours. Any of the three may be None."""
    query = f"SELECT hour * {HOUR_S}, volts, charge_percent, used_wh FROM supply_hours WHERE node = ? AND hour >= ?"
    return db.execute(query, (node, start // HOUR_S)).fetchall()

"""The alerts in the history. Each alert is stored once, and waits until each destination has accepted it."""

import sqlite3
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

KEPT_S = 30 * 86_400
"""An alert is deleted once it is this old, even if a destination has not accepted it."""
_UP_TO_DATE = "destinations (hash, last) SELECT ?, coalesce(max(id), 0) FROM alerts"
"""This end of an SQL statement sets a destination's `last` to the id of the newest alert."""


class Rank(IntEnum):
    """The kinds of alert, in the order in which waiting alerts are sent."""

    NO_AIS = 0
    TAKEN_BACK = 1
    CHOSEN_TYPE = 2
    NODE = 3


class Alert(NamedTuple):
    """One alert. No two alerts have the same `key`, and `path` is the address of the page that the alert links to."""

    key: str
    time: float
    title: str
    body: str
    path: str
    rank: int


def add(db: sqlite3.Connection, alerts: Iterable[Alert], now: float) -> None:
    """Store the alerts whose keys are new, and delete the alerts that are older than `KEPT_S`."""
    db.executemany(f"INSERT OR IGNORE INTO alerts ({', '.join(Alert._fields)}) VALUES (?, ?, ?, ?, ?, ?)", alerts)
    db.execute("DELETE FROM alerts WHERE id < (SELECT min(id) FROM alerts WHERE time > ?)", (now - KEPT_S,))
    db.execute("DELETE FROM undelivered WHERE alert < (SELECT min(id) FROM alerts)")


def is_known(db: sqlite3.Connection, key: str) -> bool:
    return bool(db.execute("SELECT 1 FROM alerts WHERE key = ?", (key,)).fetchone())


def keys_since(db: sqlite3.Connection, prefix: str, time: float) -> list[str]:
    """Return the keys that begin with `prefix`, of the alerts after `time`. The prefix must hold no wildcard."""
    return [key for (key,) in db.execute("SELECT key FROM alerts WHERE key GLOB ? AND time > ?", (f"{prefix}*", time))]


def enrol(db: sqlite3.Connection, destination: str) -> None:
    """Register a destination if it is new. A new destination gets only the alerts that are made from now on."""
    db.execute(f"INSERT OR IGNORE INTO {_UP_TO_DATE}", (destination,))


def waiting(db: sqlite3.Connection, destination: str) -> dict[int, Alert]:
    """Return the alerts that a destination has yet to accept, keyed by their numbers."""
    query = f"""
        SELECT id, {", ".join(Alert._fields)} FROM alerts
        WHERE id > coalesce((SELECT last FROM destinations WHERE hash = ?1), 0)
        OR id IN (SELECT alert FROM undelivered WHERE destination = ?1)
    """
    return {number: Alert(*fields) for number, *fields in db.execute(query, (destination,))}


def note_delivered(db: sqlite3.Connection, destination: str, numbers: list[int]) -> None:
    passed_over = [(destination, number) for number in waiting(db, destination) if number not in numbers]
    db.execute("DELETE FROM undelivered WHERE destination = ?", (destination,))
    db.executemany("INSERT INTO undelivered (destination, alert) VALUES (?, ?)", passed_over)
    db.execute(f"REPLACE INTO {_UP_TO_DATE}", (destination,))


def problems_told(db: sqlite3.Connection) -> dict[str, str]:
    """Return each node's problems as the operator was last told them."""
    return dict(db.execute("SELECT node, problems FROM told"))


def note_told(db: sqlite3.Connection, node: str, problems: str) -> None:
    db.execute("REPLACE INTO told (node, problems) VALUES (?, ?)", (node, problems))

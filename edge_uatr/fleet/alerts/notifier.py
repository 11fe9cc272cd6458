"""Sending each alert once to each destination, across restarts."""

import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Sequence

from edge_uatr.common.spreadsheet import printable
from edge_uatr.fleet.alerts.destinations import Destination
from edge_uatr.fleet.alerts.finder import Alert, Troubles, passage_alerts
from edge_uatr.fleet.history.chore import Chore
from edge_uatr.fleet.history.store import FleetHistory

FIND_EVERY_S, SEND_EVERY_S = 2.0, 1.0
GATHER_S, LONGEST_GATHER_S = 3.0, 30.0
MOST_SINGLY, MOST_LISTED = 2, 15
FIRST_RETRY_S, LONGEST_RETRY_S = 5.0, 600.0
KEPT_S = 30 * 86_400


class AlertFinder(Chore):
    """Writes alerts into the history, from where each `Notifier` takes them."""

    def __init__(
        self, history: FleetHistory, types: Collection[str], heard_until: Callable[[], float], stopping: threading.Event
    ) -> None:
        super().__init__("finding alerts", stopping)
        self._history, self._types, self._heard_until, self._troubles = history, types, heard_until, Troubles()

    def turn(self) -> float:
        now = time.time()
        with self._history.reading() as db:
            # Without the broker, nothing is known of the nodes: neither trouble nor recovery.
            troubles = list(self._troubles.alerts(db, now)) if self._heard_until() >= now else []
            alerts = [*passage_alerts(db, self._types, now), *(alert for _, _, alert in troubles)]

        def write(db: sqlite3.Connection) -> None:
            db.executemany("INSERT OR IGNORE INTO alerts VALUES (NULL, ?, ?, ?, ?, ?)", alerts)
            db.executemany("REPLACE INTO told VALUES (?, ?)", [trouble[:2] for trouble in troubles])
            db.execute("DELETE FROM alerts WHERE id < (SELECT min(id) FROM alerts WHERE time > ?)", (now - KEPT_S,))

        if alerts:
            self._history.write(write)
        self.problem = None
        return max(FIND_EVERY_S, 50 * (time.time() - now))


class Notifier(Chore):
    """One destination's, so that one which hangs holds up no other. Alerts that come together go as one digest."""

    def __init__(self, destination: Destination, history: FleetHistory, url: str, stopping: threading.Event) -> None:
        super().__init__(f"alerts to {destination.name}", stopping)
        self._destination, self._history, self._url, self._retry_s = destination, history, url, FIRST_RETRY_S
        enrol = "INSERT OR IGNORE INTO destinations SELECT ?, coalesce(max(id), 0) FROM alerts"
        history.write(lambda db: db.execute(enrol, (destination.hash,)))
        self._unrecorded: int | None = None

    def turn(self) -> float:
        if self._unrecorded:  # On a full disk this fails, and the alert must not go again meanwhile.
            row = self._destination.hash, self._unrecorded
            self._history.write(lambda db: db.execute("REPLACE INTO destinations VALUES (?, ?)", row))
            self._unrecorded, self.problem, self._retry_s = None, None, FIRST_RETRY_S
        query = (
            "SELECT * FROM alerts WHERE id > coalesce((SELECT last FROM destinations WHERE hash = ?), 0) ORDER BY id"
        )
        rows = self._history.read(lambda db: db.execute(query, (self._destination.hash,)).fetchall())
        waiting, now = {row[0]: Alert(*row[1:]) for row in rows}, time.time()
        times = [alert.time for alert in waiting.values()]
        if not times or (0 <= now - times[-1] < GATHER_S and now - times[0] < LONGEST_GATHER_S):
            return SEND_EVERY_S
        ids = list(waiting) if len(waiting) > MOST_SINGLY else [min(waiting)]
        if not self._destination.send(*self._words([waiting[id_] for id_ in ids])):
            self.failed("it did not accept an alert, which is tried again.")
            wait_s, self._retry_s = self._retry_s, min(2 * self._retry_s, LONGEST_RETRY_S)
            return wait_s
        self._unrecorded = ids[-1]
        return 0

    def _words(self, alerts: Sequence[Alert]) -> tuple[str, str]:
        if len(alerts) == 1:
            return _plain(alerts[0].title), f"{_plain(alerts[0].body)}\n{self._url}{alerts[0].path}"
        lines = [f"{_plain(alert.title)} {self._url}{alert.path}" for alert in alerts[-MOST_LISTED:]]
        earlier = [f"And {len(alerts) - MOST_LISTED} before those: {self._url}"] if len(alerts) > MOST_LISTED else []
        return f"{len(alerts)} alerts from the fleet", "\n".join(lines + earlier)


def _plain(text: str) -> str:
    """A node's words must not become a chat service's mention or link."""
    return printable(text[:500]).translate(str.maketrans("<>[]", "()()")).replace("@", "@\N{ZERO WIDTH SPACE}")

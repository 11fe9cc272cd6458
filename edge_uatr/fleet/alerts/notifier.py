"""Sending each alert once to each destination, across restarts."""

import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection

from edge_uatr.fleet.alerts.destinations import Destination
from edge_uatr.fleet.alerts.finder import Troubles, alerts_taken_back, passage_alerts
from edge_uatr.fleet.alerts.wording import digest, single
from edge_uatr.fleet.history import alerts
from edge_uatr.fleet.history.alerts import Alert
from edge_uatr.fleet.history.chore import Chore
from edge_uatr.fleet.history.store import FleetHistory

FIND_EVERY_S, SEND_EVERY_S = 2.0, 1.0
GATHER_S, LONGEST_GATHER_S = 3.0, 30.0
"""New alerts are held until none has come for `GATHER_S`, but for at most `LONGEST_GATHER_S`, to go together."""
MOST_SINGLY = 2
"""Up to this many new alerts are sent one by one. More than this are sent as one digest."""
FIRST_RETRY_S, LONGEST_RETRY_S = 5.0, 600.0


class AlertFinder(Chore):
    """A thread that finds new alerts and writes them into the history, from where each `Notifier` takes them."""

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
            found = [*passage_alerts(db, self._types, now), *alerts_taken_back(db, now)]

        def write(db: sqlite3.Connection) -> None:
            alerts.add(db, [*found, *(alert for _, _, alert in troubles)], now)
            for node, problems, _ in troubles:
                alerts.note_told(db, node, problems)

        if found or troubles:
            self._history.write(write)
        self.problem = None
        return max(FIND_EVERY_S, 50 * (time.time() - now))


class Notifier(Chore):
    """A thread that sends alerts to one destination, so that a destination which hangs holds up no other.

    Alerts that come together are sent as a digest. An alert that has been refused is from then on sent alone and after
    the others, so that it blocks none of them.
    """

    def __init__(self, destination: Destination, history: FleetHistory, url: str, stopping: threading.Event) -> None:
        super().__init__(f"alerts to {destination.name}", stopping)
        self._destination, self._history, self._url = destination, history, url
        history.write(lambda db: alerts.enrol(db, destination.hash))
        self._unrecorded: list[int] = []
        self._refusals: Counter[int] = Counter()
        self._was_digest_refused, self._newest_tried = False, 0
        self._retry_s, self._retry_due_s = FIRST_RETRY_S, 0.0

    def turn(self) -> float:
        if self._unrecorded:  # On a full disk this write fails, which keeps the alerts from being sent twice.
            self._history.write(lambda db: alerts.note_delivered(db, self._destination.hash, self._unrecorded))
            self._unrecorded = []
        waiting = self._history.read(lambda db: alerts.waiting(db, self._destination.hash))
        self._refusals = Counter({number: count for number, count in self._refusals.items() if number in waiting})
        if not waiting:
            self.problem = None
        if not (waiting and self._is_due(waiting)):
            return SEND_EVERY_S
        numbers = sorted(waiting, key=lambda number: (self._refusals[number], waiting[number].rank, number))
        fresh, limit = [number for number in numbers if not self._refusals[number]], self._destination.most_characters
        if len(fresh) > MOST_SINGLY and not self._was_digest_refused:
            title, body, count = digest([waiting[number] for number in fresh], self._url, limit)
        else:
            title, body, count = single(waiting[numbers[0]], self._url, limit)
        self._newest_tried = max(waiting)
        if self._destination.send(title, body):
            self._unrecorded, self._was_digest_refused = numbers[:count], False
            self._retry_s, self._retry_due_s = FIRST_RETRY_S, 0
            return 0
        self._was_digest_refused = count > 1
        self._refusals[numbers[0]] += int(count == 1)
        self._retry_due_s, self._retry_s = time.monotonic() + self._retry_s, min(2 * self._retry_s, LONGEST_RETRY_S)
        self.failed("it did not accept an alert, which is tried again.")
        return FIRST_RETRY_S

    def _is_due(self, waiting: dict[int, Alert]) -> bool:
        """Whether to send now. New alerts wait only to be gathered, and never for the retry of an earlier alert."""
        now, times = time.time(), [alert.time for number, alert in waiting.items() if number > self._newest_tried]
        if not times:
            return time.monotonic() >= self._retry_due_s
        return not (0 <= now - max(times) < GATHER_S and now - min(times) < LONGEST_GATHER_S)

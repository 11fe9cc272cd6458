"""Noticing when AIS and the operator's verdicts show that a node's model names ship types wrongly."""

import sqlite3
import threading
import time

from edge_uatr.fleet.history import wrong_types
from edge_uatr.fleet.history.chore import Chore
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views import scorecard

IDLE_S = 1.0
"""While no node needs scoring, the watcher looks again this often."""
REST = 20
"""After scoring a node, the watcher rests for this many times as long as the scoring took."""


class TypeWatcher(Chore):
    """A thread that scores a node again whenever the node's matches or verdicts have changed.

    Any type that proves wrong gives the node the problem "wrong types".
    """

    def __init__(self, history: FleetHistory, stopping: threading.Event) -> None:
        super().__init__("scoring types", stopping)
        self._history, self._last = history, ""

    def turn(self) -> float:
        if not (node := self._history.read(lambda db: wrong_types.next_unscored(db, self._last))):
            return IDLE_S

        def score(db: sqlite3.Connection) -> None:
            wrong_types.keep(db, node, scorecard.wrong_types_in_words(db, node))

        self._last, started_s = node, time.monotonic()
        self._history.write(score)
        self.problem = None
        return REST * (time.monotonic() - started_s)

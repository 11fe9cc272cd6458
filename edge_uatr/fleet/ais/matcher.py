"""Keeping the history's AIS matches up to date, as passages and AIS reports come in either order."""

import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from edge_uatr.ais.matching import AROUND_S
from edge_uatr.ais.report import Report
from edge_uatr.ais.tracks import PERIOD_S, AisStore
from edge_uatr.core.geography import Place
from edge_uatr.fleet.ais.checks import Change, Checks
from edge_uatr.fleet.ais.logs import Logs
from edge_uatr.fleet.history.chore import Chore
from edge_uatr.fleet.history.intake import Intake
from edge_uatr.fleet.history.positions import Positions
from edge_uatr.fleet.history.store import FleetHistory

REGION_KM = 40.0
"""Nearer than for `label`, because here a wrong "no AIS" wakes someone up."""
KEPT_S = 7 * 86_400.0
MOST_QUEUED, REPLAYED = 200_000, 30_000
TURN_S, WORK_S = 1.0, 0.25
REST = 8
"""How many times as long as a round took before the next."""
LONGEST_SPAN_S = 6 * 3600.0


class _Job(NamedTuple):
    node: str
    start: float
    end: float


class Matcher(Chore):
    """New passages are matched at once. What new reports bear on is gone through in rounds, with rests between."""

    def __init__(self, logs: Sequence[Path], history: FleetHistory, intake: Intake, stopping: threading.Event) -> None:
        super().__init__("matching by AIS", stopping)
        self.queue: deque[Report] = deque(maxlen=MOST_QUEUED)
        """For the feeds to fill."""
        self.reports = 0
        self._history, self._news, self._began = history, intake.news, time.time()
        self._store, self._watched = AisStore(region_km=REGION_KM), set[tuple[str, Place]]()
        self._latest: deque[Report] = deque(maxlen=REPLAYED)
        self._logs = Logs(logs, self._store)
        self._round: Iterator[_Job] = iter(())
        self._round_took_s = self._round_due_s = self._forgotten_s = 0.0

    def turn(self) -> float:
        positions = self._history.read(Positions)
        self._watch({(node, place) for node, known in positions.by_node.items() for _, place in known if place})
        reports = [self.queue.popleft() for _ in range(len(self.queue))]
        self._store.add(reports)
        self._latest += reports
        self.reports += len(reports)
        self._logs.read_if_due()
        with self._history.reading() as db:
            changes, has_more = self._work(Checks(db, self._store, positions, self._began), positions)
        if changes:
            self._history.write(lambda db: _apply(db, changes))
        self.problem = next(iter(self._logs.problems.values()), None)
        return 0.02 if has_more else TURN_S

    def _watch(self, places: set[tuple[str, Place]]) -> None:
        """A new place gets the latest reports, and the logs, over again."""
        if new := places - self._watched:
            since = self._latest[0].time if len(self._latest) == REPLAYED else -math.inf
            for _, place in new:
                self._store.watch(place, since)
                self._store.mark_changed(place)
            self._store.add(self._latest)
            self._watched |= new
            self._logs.start_over()

    def _work(self, checks: Checks, positions: Positions) -> tuple[list[Change], bool]:
        """For a moment only. Return the changes, and whether more is waiting."""
        changes, until_s = list[Change](), time.monotonic() + WORK_S
        while self._news and time.monotonic() < until_s:
            node, start, end = self._news.popleft()
            changes += [*checks.of_passages(node, start, start), *checks.of_clips(node, start, end)]
        if time.monotonic() >= self._round_due_s:
            self._round, self._round_took_s, self._round_due_s = self._jobs(list(positions.by_node)), 0, math.inf
        started_s = time.monotonic()
        for job in self._round:
            changes += [*checks.of_passages(*job), *checks.of_clips(*job), *checks.of_approaches(*job)]
            if time.monotonic() > until_s:
                self._round_took_s += time.monotonic() - started_s
                return changes, True
        if self._round_due_s == math.inf:
            self._round_due_s = time.monotonic() + REST * (self._round_took_s + time.monotonic() - started_s)
            self._forget_old_reports()
        return changes, bool(self._news)

    def _jobs(self, nodes: list[str]) -> Iterator[_Job]:
        spans: list[tuple[float, float]] = []
        for period in self._store.take_changes():
            is_joined = spans and period - AROUND_S <= spans[-1][1] < spans[-1][0] + LONGEST_SPAN_S
            spans.append((spans.pop()[0] if is_joined else period - AROUND_S, period + 2 * PERIOD_S))
        return (_Job(node, *span) for span in reversed(spans) for node in nodes)

    def _forget_old_reports(self) -> None:
        """A log's are kept, because the passages that it explains may have yet to come."""
        if not self._logs and time.monotonic() - self._forgotten_s > 3600:
            self._forgotten_s = time.monotonic()
            self._store.forget(0, min(time.time(), self._store.latest) - KEPT_S if self.reports else 0)


def _apply(db: sqlite3.Connection, changes: list[Change]) -> None:
    for statement, values in changes:
        db.execute(statement, values)

"""Keeping the history's AIS matches up to date, as passages and AIS reports come in either order."""

import itertools
import logging
import math
import sqlite3
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from edge_uatr.ais.matching import AROUND_S
from edge_uatr.ais.report import Report
from edge_uatr.ais.sources import Source
from edge_uatr.ais.store import PERIOD_S, AisStore, DamagedStoreError
from edge_uatr.fleet.ais.checks import Change, Checks
from edge_uatr.fleet.ais.logs import Logs
from edge_uatr.fleet.history import matches
from edge_uatr.fleet.history.chore import Chore
from edge_uatr.fleet.history.matches import Span
from edge_uatr.fleet.history.positions import Positions
from edge_uatr.fleet.history.store import FleetHistory

REGION_KM = 40.0
"""Reports from within this distance show that AIS is being received around a node.

The `label` command allows a larger distance, but its results raise no alerts.
"""
KEPT_S, FORGET_EVERY_S = 7 * 86_400.0, 3600.0
"""Reports are kept for `KEPT_S`, for passages that arrive late. Each match keeps its own evidence for good."""
MOST_QUEUED = 200_000
"""At most this many reports from live feeds wait to be stored. Beyond that, the oldest are dropped."""
MOST_REPLAYED = 30_000
"""This many of the latest live reports stay in memory, to be stored again when a node reports a new position."""
TURN_S, WORK_S, MOST_AT_ONCE = 1.0, 0.25, 200
"""An idle matcher takes a turn every `TURN_S`.

A turn stops checking after about `WORK_S`, and takes at most `MOST_AT_ONCE` spans from the history's queue.
"""
REST = 8
"""After a round, the matcher waits for this many times as long as the round took before it starts the next."""
LONGEST_SPAN_S = 6 * 3600.0
"""Neighbouring periods with new reports are joined into one span to check, until the span is this long."""

log = logging.getLogger(__name__)


class Matcher(Chore):
    """A thread that matches passages with AIS.

    New passages are matched at once. Older passages on which new reports bear are checked again in rounds, with rests
    between. Work that remains to be done is listed on the disk, and is struck off only once its result is stored. So
    neither a restart nor a full disk loses a match.
    """

    def __init__(self, logs: Sequence[Path], history: FleetHistory, stopping: threading.Event) -> None:
        super().__init__("matching by AIS", stopping)
        self.queue: deque[tuple[str, Report]] = deque(maxlen=MOST_QUEUED)
        self.feeds: list[Source] = []
        """These are the live feeds that fill the queue."""
        self.live_reports = 0
        self._history, self._log_paths = history, logs
        self._unstored: list[tuple[str, Report]] = []
        self._latest: deque[tuple[str, Report]] = deque(maxlen=MOST_REPLAYED)
        self._unwritten: list[Change] = []
        self._round: Iterator[Span] | None = None
        self._round_took_s, self._round_due_s, self._forgotten_s = 0.0, 0.0, time.monotonic()
        self._open_store()

    @property
    def sources(self) -> list[Source]:
        return [*self.feeds, *self._logs.sources]

    def turn(self) -> float:
        try:
            positions = self._history.read(Positions)
            self._take_reports(positions)
            self._write()
            with self._history.reading() as db:
                checks, until_s = Checks(db, self._store, self.sources, positions), time.monotonic() + WORK_S
                has_more = self._check_new_arrivals(db, checks, until_s)
                is_round_over = self._continue_round(checks, list(positions.by_node), until_s)
            self._write()
            if is_round_over:
                self._store.finish_changes()
                self._forget_old_reports()
        except DamagedStoreError:
            self._store.close()
            self._open_store(afresh=True)
            return TURN_S
        except sqlite3.Error:
            self._round = None  # The round's periods are still marked as changed, so the next round repeats them.
            raise
        self.problem = next(iter(self._logs.problems.values()), None)
        return 0.02 if has_more or self._round else TURN_S

    def _open_store(self, afresh: bool = False) -> None:
        self._store = open_store(self._history.path, afresh)
        self._logs, self._round = Logs(self._log_paths, self._store), None

    def _take_reports(self, positions: Positions) -> None:
        """Move the queued reports and the logs' new lines into the AIS store.

        The store keeps only reports about the places that it watches. So when a node has a new position, the latest
        reports are added again and the logs are read again.
        """
        if sum(self._store.watch(place) for place in positions.places):
            self._logs.start_over()
            self._add(self._latest)
        self._unstored = self._unstored or [self.queue.popleft() for _ in range(len(self.queue))]
        self._add(self._unstored)
        self._latest += self._unstored
        self.live_reports, self._unstored = self.live_reports + len(self._unstored), []
        self._logs.read_if_due()

    def _add(self, reports: Iterable[tuple[str, Report]]) -> None:
        by_source = defaultdict(list)
        for source, report in reports:
            by_source[source].append(report)
        for source, own in by_source.items():
            self._store.add(own, source)

    def _check_new_arrivals(self, db: sqlite3.Connection, checks: Checks, until_s: float) -> bool:
        """Check the passages and clips that have just come. Return whether more are waiting."""
        waiting = matches.unchecked(db, MOST_AT_ONCE)
        if waiting and self._logs.start_over(min(span.start for span in waiting.values())):
            return True
        for number, span in waiting.items():
            self._unwritten += [*checks.of_passages(span), *checks.of_clips(span)]
            self._unwritten.append(partial(matches.note_checked, number=number))
            if time.monotonic() > until_s:
                return True
        return len(waiting) == MOST_AT_ONCE

    def _continue_round(self, checks: Checks, nodes: list[str], until_s: float) -> bool:
        """Go on with the current round, or start a round if one is due. Return whether the round has now finished."""
        started_s = time.monotonic()
        if not self._round:
            if started_s < self._round_due_s:
                return False
            self._round, self._round_took_s = _spans(self._store.take_changes(), nodes), 0
        for span in self._round:
            self._unwritten += [*checks.of_passages(span), *checks.of_clips(span), *checks.of_approaches(span)]
            if time.monotonic() > until_s:
                self._round_took_s += time.monotonic() - started_s
                return False
        self._round = None
        self._round_due_s = time.monotonic() + REST * (self._round_took_s + time.monotonic() - started_s)
        return True

    def _write(self) -> None:
        if self._unwritten:
            self._history.write(lambda db: [change(db) for change in self._unwritten])
            self._unwritten = []

    def _forget_old_reports(self) -> None:
        if time.monotonic() - self._forgotten_s > FORGET_EVERY_S and math.isfinite(self._store.latest):
            self._forgotten_s, until = time.monotonic(), min(time.time(), self._store.latest) - KEPT_S
            self._logs.note_forgotten(until)
            self._store.forget(0, until)


def open_store(history: Path, afresh: bool = False) -> AisStore:
    """Open the store of the last week's AIS reports, a file beside the history. A damaged store is replaced."""
    path = history.with_name(f"{history.name}.ais")
    if not afresh:
        try:
            return AisStore(region_km=REGION_KM, path=path)
        except DamagedStoreError:
            pass
    log.warning(
        "%s cannot be read, and is replaced by an empty store. The matches that were made keep their evidence.", path
    )
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return AisStore(region_km=REGION_KM, path=path)


def forget_ais(history: FleetHistory, start: float, end: float) -> int:
    """Delete the AIS reports and results of this period, and have every log read again.

    Return the number of passages in the period.
    """
    with closing(open_store(history.path)) as store:
        store.forget(start, end - 1)
        for name in store.notes():
            store.note(name, b"")
    return history.write(lambda db: matches.forget(db, start, end))


def _spans(periods: list[float], nodes: list[str]) -> Iterator[Span]:
    """Return the spans, at every node, on which new reports in these ascending periods bear. The latest come first."""
    spans: list[tuple[float, float]] = []
    for period in periods:
        is_joined = spans and period - AROUND_S <= spans[-1][1] < spans[-1][0] + LONGEST_SPAN_S
        spans.append((spans.pop()[0] if is_joined else period - AROUND_S, period + 2 * PERIOD_S))
    return (Span(node, *span) for span, node in itertools.product(reversed(spans), nodes))

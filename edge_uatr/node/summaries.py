"""Sending the record, which is the minute-by-minute account of what the node heard, as `summary` messages."""

import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np

from edge_uatr.core.messages import Summary
from edge_uatr.core.messages.builder import Sender, Stamp
from edge_uatr.core.passages.tracker import PassageTracker
from edge_uatr.core.record.days import DAY_S
from edge_uatr.core.record.recorder import Minute, Recorder, Span
from edge_uatr.core.record.rows import IN_PASSAGE
from edge_uatr.core.record.summaries import summary_of
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.budget import PACES, paced_s
from edge_uatr.node.link.interface import Link

SAVE_EVERY_S = 180.0
"""The unsent minutes are saved this often, so a kill or a power cut loses no more of the record than this."""
DEAFNESS_KNOWN_S = 360.0
"""A minute stays open to change for this long, unless a summary is due.

Deafness is noticed only some minutes after it begins, and those minutes must then be marked as faulty.
"""
MOST_MINUTES = 720
"""A summary is queued as soon as this many minutes have gathered, even if an earlier summary still waits."""
MOST_BROKEN_MINUTES = 40
"""A summary is no longer held back once it has this many broken minutes.

In a broken minute the audio came or went. Such a minute may not merge with its neighbours, so many of them make a
summary large.
"""
BYTES_BESIDE_ROWS = 1000
"""A summary costs this many bytes on the link, not counting its rows."""
HELD_SHARE = 0.02
"""A summary that was held back until it had `MOST_MINUTES` may take this share of a day's budget."""
CLOCK_JUMP_S = 1.0
"""If the wall clock moves by more than this against monotonic time, it has been set."""


class SummaryReporter:
    """Keeps the record, and every `link.summary_every_s` sends the minutes whose passages can no longer change.

    The link always holds a summary of the unsent minutes, which the next run sends if this one dies. Under a budget,
    minutes gather here while an earlier summary is still waiting, so that an outage leaves a backlog that the budget
    can pay for.
    """

    def __init__(
        self,
        config: Config,
        sender: Sender,
        link: Link,
        clock: Clock,
        tracker: PassageTracker,
        stamp_at: Callable[[float], Stamp],
        model: str,
    ) -> None:
        def time_at(offset_s: float) -> float:
            time = stamp_at(offset_s).time
            return time.timestamp() if time else offset_s

        self.recorder = Recorder(tracker, config.hydrophone.scale, time_at, model, holes_are_lost=True)
        self._config, self._sender, self._link, self._clock = config, sender, link, clock
        self._every_s = paced_s(config, PACES["summary"], config.link.summary_every_s)
        self._decided: list[Minute] = []
        self._number, self._broken_minutes = 1, 0
        self._sent_s = self._saved_s = self._cut_s = 0.0
        self._skew_s = clock.skew_s()

    def follow_the_clock(self) -> None:
        """Shift the times of the unsent minutes if the clock has been set.

        Call this before anything is given to the recorder.
        """
        jump_s = self._clock.skew_s() - self._skew_s
        self._skew_s += jump_s
        if abs(jump_s) > CLOCK_JUMP_S:
            self.recorder.redate(jump_s)
            self._decided = [minute._replace(row=minute.row.shifted(jump_s)) for minute in self._decided]

    def send_if_due(self, deaf: Iterable[Span]) -> None:
        """Send a summary if one is due, or else save the unsent minutes if that is due.

        `deaf` holds the latest spans of offsets in which the hydrophone had failed.
        """
        now_s = self.recorder.counted_s
        if self._every_s < 60 and now_s - self._cut_s >= self._every_s:
            self._cut_s = now_s
            self.recorder.end_row()
        is_due = len(self._decided) >= MOST_MINUTES or (now_s - self._sent_s >= self._every_s and not self._is_held())
        decided = self.recorder.take_decided(math.inf if is_due else now_s - DEAFNESS_KNOWN_S, deaf)
        self._decided += decided
        self._broken_minutes += sum(1 for minute in decided if np.count_nonzero(minute.row.seconds[0, :IN_PASSAGE]) > 1)
        if is_due and self._decided:
            self._sent_s = now_s
            self._send(self._decided, self.recorder.waiting(deaf))
        elif now_s - self._saved_s >= SAVE_EVERY_S:
            self._saved_s = now_s
            self._link.send_numbered("summary", None, self._summary([*self._decided, *self.recorder.waiting(deaf)]))

    def close(self, deaf: Iterable[Span]) -> None:
        self._send([*self._decided, *self.recorder.waiting(deaf)], [])

    def _is_held(self) -> bool:
        """Whether the next summary is held back, because the link has a budget and an earlier summary still waits."""
        link = self._link.status
        return link.has_budget and "summary" in link.waiting and self._broken_minutes < MOST_BROKEN_MINUTES

    def _send(self, minutes: list[Minute], rest: list[Minute]) -> None:
        """Send `minutes`, in one summary for each run of them that has the same model and the same bands.

        The minutes in `rest` are not sent yet, and go into the summary that is held in case of a crash.
        """
        self._decided, self._broken_minutes, self._saved_s = [], 0, self.recorder.counted_s
        for _, run in itertools.groupby(minutes, lambda minute: (minute.model, minute.row.levels_db.shape)):
            same_kind = list(run)
            summary, minutes = self._summary(same_kind), minutes[len(same_kind) :]
            self._number += 1
            self._link.send_numbered("summary", summary, self._summary([*minutes, *rest]))

    def _summary(self, minutes: list[Minute]) -> Summary | None:
        """Return a summary of the minutes, or None if there are none. A budget limits the summary's size."""
        if not minutes:
            return None
        most_bytes = math.inf
        if per_day := self._config.link.bytes_per_day:
            share = max(PACES["summary"].share * self._every_s / DAY_S, HELD_SHARE * len(minutes) / MOST_MINUTES)
            most_bytes = (share * per_day - BYTES_BESIDE_ROWS) * 3 / 4  # Base64 takes four bytes for three.
        is_synced = self._clock.is_synced()
        return summary_of(minutes, self._sender, self._number, is_synced, self._config.hydrophone, most_bytes)

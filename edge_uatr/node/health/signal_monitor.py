"""The alarms about the input: faults, dropouts, clipping, hum and deafness."""

import logging
import math
from collections import deque

import numpy as np

from edge_uatr.core.levels import Response, Second, decibels, mains_hum, percentile, stacked
from edge_uatr.core.messages import Alarm
from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.core.verdict import Window
from edge_uatr.node.health.hearing import Hearing

BAD_SIGNAL_S = 12.0
"""The `bad_signal` alarm is raised once faulty windows have followed each other for this long."""
DROPOUTS_FOR_ALARM, DROPOUTS_WITHIN_S = 5, 300.0
"""The `dropouts` alarm is raised by this many breaks in the audio within this time."""
HUM_DB = 12.0
"""Harmonics of the mains count as hum if they stand this far above the noise."""
HUM_MINUTES = 3
"""The `hum` alarm is raised after this many minutes of hum, while no ship is heard."""
HUM_BESIDE_SHIP_MINUTES = 30
"""While a ship is heard, the `hum` alarm needs this many minutes of hum."""
CLIPPING_MINUTES = 5
"""The `clipping` alarm is raised after this many minutes in a row in which most windows clipped."""

FAULTS = {
    "dead": "the input is all zeros",
    "stuck": "the input is stuck",
    "invalid": "the input is not finite",
    "model": "the model gives no answer",
}
"""These are the words for each fault that a window can have, as an alarm or `edge-uatr check` shows them."""

log = logging.getLogger(__name__)


class SignalMonitor:
    """Judges each window for faults and dropouts, and each minute for clipping, hum and deafness."""

    def __init__(self, site: SiteHistory, response_db: Response) -> None:
        self.alarms: dict[Alarm, str] = {}
        self.deaf_spans_s: deque[tuple[float, float]] = deque(maxlen=8)
        """The latest spans of offsets in which the node was deaf.

        Each span begins with the first suspect minute, before the alarm was raised. A span that has not ended runs to
        infinity.
        """
        self._hearing = Hearing(site, response_db)
        self._seconds: list[Second] = []
        self._windows = self._ships = self._clipped = self._clipping_minutes = 0
        self._hum_progress = self._fault_s = self._end_s = 0.0
        self._breaks_s: deque[float] = deque(maxlen=DROPOUTS_FOR_ALARM)

    @property
    def is_deaf(self) -> bool:
        return self._hearing.symptom is not None

    def push(self, window: Window) -> None:
        self._count_breaks(window)
        if window.fault:
            self._fault_s += window.duration_s
            self._set("bad_signal", self._fault_s >= BAD_SIGNAL_S, f"{FAULTS[window.fault]}.")
            return
        self._fault_s = 0.0
        self.alarms.pop("bad_signal", None)
        self._seconds += window.seconds
        self._windows += 1
        self._ships += 1 if window.is_ship else 0
        self._clipped += 1 if window.clipped else 0
        if len(self._seconds) >= 60:
            self._judge_minute(ship=2 * self._ships > self._windows, clipped=2 * self._clipped > self._windows)
            self._seconds, self._windows, self._ships, self._clipped = [], 0, 0, 0

    def _count_breaks(self, window: Window) -> None:
        is_break = (window.fault and not self._fault_s) or window.has_dropout or window.offset_s > self._end_s + 0.01
        # Overlapping windows meet the same break.
        if is_break and not (self._breaks_s and window.offset_s - self._breaks_s[-1] < window.duration_s):
            self._breaks_s.append(window.offset_s)
        self._end_s = window.end_s
        while self._breaks_s and self._breaks_s[0] < window.offset_s - DROPOUTS_WITHIN_S:
            self._breaks_s.popleft()
        needed = 2 if "dropouts" in self.alarms else DROPOUTS_FOR_ALARM
        self._set(
            "dropouts", len(self._breaks_s) >= needed, "the audio keeps breaking off. Check the card and its cable."
        )

    def _judge_minute(self, ship: bool, clipped: bool) -> None:
        self._clipping_minutes = self._clipping_minutes + 1 if clipped else 0
        self._set("clipping", self._clipping_minutes >= CLIPPING_MINUTES, "the input keeps clipping. Lower the gain.")

        mains_hz, clear_db = mains_hum(np.mean([second.low_spectrum for second in self._seconds], axis=0))
        # A ship's generator hums too, but a ship leaves, so hum beside a ship counts for less.
        step = 1 / (HUM_BESIDE_SHIP_MINUTES if ship else HUM_MINUTES)
        self._hum_progress = self._hum_progress + step if clear_db >= HUM_DB else 0
        self._set(
            "hum", self._hum_progress >= 0.999, f"{mains_hz} Hz mains hum. Check the cable's shield and the earthing."
        )

        before = self._hearing.symptom
        self._hearing.push(decibels(percentile(stacked([second.powers for second in self._seconds]), 50))[1:], ship)
        if before and before != self._hearing.symptom:
            del self.alarms[before.alarm]
        if self._hearing.symptom and not before:
            self.deaf_spans_s.append((self._end_s - 60 * self._hearing.suspect_minutes, math.inf))
        elif before and not self._hearing.symptom:
            self.deaf_spans_s.append((self.deaf_spans_s.pop()[0], self._end_s - 60))
        if symptom := self._hearing.symptom:
            self._set(symptom.alarm, True, symptom.why)

    def _set(self, alarm: Alarm, raised: bool, why: str) -> None:
        if raised:
            if alarm not in self.alarms:
                log.warning("Alarm %s: %s", alarm, why)
            self.alarms[alarm] = why
        else:
            self.alarms.pop(alarm, None)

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
DROPOUTS, DROPOUTS_WITHIN_S = 5, 300.0
HUM_DB, HUM_MINUTES, HUM_BESIDE_SHIP_MINUTES = 12.0, 3, 30
CLIPPING_MINUTES = 5

FAULTS = {
    "dead": "the input is all zeros",
    "stuck": "the input is stuck",
    "invalid": "the input is not finite",
    "model": "the model gives no answer",
}

log = logging.getLogger(__name__)


class SignalMonitor:
    """Judges each window, and each minute of them."""

    def __init__(self, site: SiteHistory, response_db: Response) -> None:
        self.alarms: dict[Alarm, str] = {}
        self.deaf_spans_s: deque[tuple[float, float]] = deque(maxlen=8)
        """The offsets between which the node has lately been deaf, from before the alarm. The last may have no end."""
        self._hearing = Hearing(site, response_db)
        self._seconds: list[Second] = []
        self._windows = self._ships = self._clipped = self._clipping_minutes = 0
        self._humming = self._fault_s = self._end_s = 0.0
        self._breaks_s: deque[float] = deque(maxlen=DROPOUTS)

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
        needed = 2 if "dropouts" in self.alarms else DROPOUTS
        self._set(
            "dropouts", len(self._breaks_s) >= needed, "the audio keeps breaking off. Check the card and its cable."
        )

    def _judge_minute(self, ship: bool, clipped: bool) -> None:
        self._clipping_minutes = self._clipping_minutes + 1 if clipped else 0
        self._set("clipping", self._clipping_minutes >= CLIPPING_MINUTES, "the input keeps clipping. Lower the gain.")

        mains_hz, clear_db = mains_hum(np.mean([second.low_spectrum for second in self._seconds], axis=0))
        # Ships have generators too, but they leave.
        step = 1 / (HUM_BESIDE_SHIP_MINUTES if ship else HUM_MINUTES)
        self._humming = self._humming + step if clear_db >= HUM_DB else 0
        self._set("hum", self._humming >= 0.999, f"{mains_hz} Hz mains hum. Check the cable's shield and the earthing.")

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

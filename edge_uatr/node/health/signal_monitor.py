"""Whether the node can still hear. To a model a cut cable is a calm sea, so this compares levels with their history."""

import logging
from collections import deque
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core.levels import Second, decibels, mains_hum, percentile, stacked
from edge_uatr.core.manifest import BACKGROUND
from edge_uatr.core.messages import Alarm
from edge_uatr.core.verdict import Window
from edge_uatr.node import statefile

BAD_SIGNAL_S = 12.0
DROP_DB, DROP_MINUTES = 12.0, 3
CHANGE_DB, CHANGE_MINUTES, LIVELY_CHANGE_MINUTES = 5.0, 5, 60
HUM_DB, HUM_MINUTES, HUM_BESIDE_SHIP_MINUTES = 12.0, 3, 30
CLIPPING_MINUTES = 5
STEADY_DB = 1.0
LEARN_AFTER_MINUTES = 180
SHIP_ALLOWANCE_DB = 10.0
"""A minute with a ship in it says only that the empty sea is at least this much quieter."""

LEAST_HISTORY, QUICK_HISTORY = 5, 30
"""Every minute is remembered until there are `QUICK_HISTORY` of them; then one in that many."""
MOST_HISTORY = 7 * 48

FAULTS = {
    "dead": "the input is all zeros",
    "stuck": "the input is stuck",
    "invalid": "the input is not finite",
    "model": "the model gives no answer",
}

log = logging.getLogger(__name__)


class LevelHistory(statefile.State):
    """A week of band levels, as hearing.json holds them."""

    setup: str
    """The history holds only for the hardware that heard it."""
    minutes: list[tuple[bool, list[float]]]
    """Whether there was a ship, and the median level in each band."""


class SignalMonitor:
    """Judges each minute of audio. With a `path`, its history outlasts a restart."""

    def __init__(self, path: Path | None, setup: str) -> None:
        saved = statefile.read(path, LevelHistory) if path else None
        self._history = saved if saved and saved.setup == setup else LevelHistory(setup, [])
        self._path = path
        self._seconds: list[Second] = []
        self._windows = self._ships = self._clipped = self._minutes = 0
        self._latest: deque[NDArray[np.float64]] = deque(maxlen=DROP_MINUTES)
        self._dropped = self._changed = self._lively = self._clipping = 0
        self._humming = self._fault_s = 0.0
        self.alarms: dict[Alarm, str] = {}

    @property
    def is_deaf(self) -> bool:
        return "level_drop" in self.alarms or "spectrum_change" in self.alarms

    def push(self, window: Window) -> None:
        if window.fault:
            self._fault_s += window.duration_s
            self._set("bad_signal", self._fault_s >= BAD_SIGNAL_S, f"{FAULTS[window.fault]}.")
            return
        self._fault_s = 0.0
        self.alarms.pop("bad_signal", None)
        self._seconds += window.seconds
        self._windows += 1
        self._ships += 0 if window.label == BACKGROUND else 1
        self._clipped += 1 if window.clipped else 0
        if len(self._seconds) >= 60:
            self._judge_minute(ship=2 * self._ships > self._windows, clipped=2 * self._clipped > self._windows)
            self._seconds, self._windows, self._ships, self._clipped = [], 0, 0, 0

    def _judge_minute(self, ship: bool, clipped: bool) -> None:
        self._clipping = self._clipping + 1 if clipped else 0
        self._set("clipping", self._clipping >= CLIPPING_MINUTES, "the input keeps clipping. Lower the gain.")

        mains_hz, clear_db = mains_hum(np.mean([second.low_spectrum for second in self._seconds], axis=0))
        # Ships have generators too, but they leave.
        step = 1 / (HUM_BESIDE_SHIP_MINUTES if ship else HUM_MINUTES)
        self._humming = self._humming + step if clear_db >= HUM_DB else 0
        self._set("hum", self._humming >= 0.999, f"{mains_hz} Hz mains hum. Check the cable's shield and the earthing.")

        levels = decibels(percentile(stacked([second.powers for second in self._seconds]), 50))[1:]
        if self._latest and len(self._latest[0]) != len(levels):
            self._latest.clear()
        self._latest.append(levels)
        # The sea never holds still from minute to minute. A preamplifier's hiss does.
        steady = len(self._latest) < DROP_MINUTES or percentile(np.ptp(self._latest, axis=0), 50) < STEADY_DB
        if len(self._history.minutes) >= LEAST_HISTORY:
            self._compare(levels, ship, bool(steady))
        # A new sound that varies as the sea does joins the history after a while. A steady one never does.
        strange = bool(self._dropped or self._changed)
        self._lively = max(0, self._lively + (-1 if steady else 1)) if strange else 0
        if not strange or self._lively >= LEARN_AFTER_MINUTES:
            self._remember(levels, ship)

    def _compare(self, levels: NDArray[np.float64], ship: bool, steady: bool) -> None:
        ships = np.array([had_ship for had_ship, _ in self._history.minutes])
        *known, levels = stacked([*(row for _, row in self._history.minutes), levels])  # type: ignore[list-item]
        floor = percentile(known - np.where(ships, SHIP_ALLOWANCE_DB, 0)[:, None], 10)
        self._dropped = self._dropped + 1 if percentile(floor - levels, 50) >= DROP_DB else 0
        self._set(
            "level_drop",
            self._dropped >= DROP_MINUTES,
            "the level is far below this node's quietest. Is the cable cut?",
        )

        strange = np.count_nonzero(~ships) >= LEAST_HISTORY and np.std(known - levels, axis=1).min() >= CHANGE_DB
        self._changed = self._changed + 1 if strange and (steady or not ship) else 0
        lasting = self._changed >= (CHANGE_MINUTES if steady and not ship else LIVELY_CHANGE_MINUTES)
        self._set(
            "spectrum_change", lasting, "the spectrum is unlike any this node has heard. Is the preamplifier dead?"
        )

    def _remember(self, levels: NDArray[np.float64], ship: bool) -> None:
        minutes = self._history.minutes
        self._minutes += 1
        if len(minutes) < QUICK_HISTORY or self._minutes % QUICK_HISTORY == 0:
            minutes[:] = [*minutes[1 - MOST_HISTORY :], (ship, levels.round(1).tolist())]
            if self._path:
                statefile.write_if_possible(self._path, self._history)

    def _set(self, alarm: Alarm, raised: bool, why: str) -> None:
        if raised:
            if alarm not in self.alarms:
                log.warning("Alarm %s: %s", alarm, why)
            self.alarms[alarm] = why
        else:
            self.alarms.pop(alarm, None)

"""Makes the record of the sound from a stream's windows. The node and `classify` both use this module."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.core.levels import SHIPPING_POWERS, Powers, Scale, percentile
from edge_uatr.core.passages.tracker import PassageTracker
from edge_uatr.core.record.rows import FAULTY, HEARD, JOINED_WITHIN_S, LOST, MEANS, Rows
from edge_uatr.core.verdict import Window

SHORTEST_S = 0.05
"""A hole shorter than this is a rounding error, and is not booked as lost time."""

Span = tuple[float, float]
"""A span runs from one offset in the stream to another."""


class Minute(NamedTuple):
    """One row of the record, with the labels and the total costs of the windows that began in that minute."""

    row: Rows
    model: str
    windows: Counter[str]
    latency_ms: float
    energy_uwh: float


class _Stretch(NamedTuple):
    """A stretch of time whose `fate` is one of `HEARD`, `FAULTY` and `LOST`.

    A heard stretch has the `powers` of its seconds, each of which stands for an equal part of the stretch.
    """

    fate: int
    from_s: float
    to_s: float
    powers: Sequence[Powers] = ()


@dataclass
class _OpenMinute:
    """A minute whose passages may still change. It runs from `from_s` to `to_s` of the stream."""

    start: float
    """The clock's time at the offset `from_s`."""
    edge: float
    """The clock's time at which this minute of the clock ends."""
    from_s: float
    to_s: float
    edge_s: float
    """The offset in the stream at which this minute of the clock ends."""
    model: str
    is_full: bool = False
    stretches: list[_Stretch] = field(default_factory=list)
    windows: Counter[str] = field(default_factory=Counter)
    latency_ms: float = 0.0
    energy_uwh: float = 0.0


class Recorder:
    """Sorts every second of a stream into the minutes of the clock. Overlapping windows count once.

    `time_at` turns an offset into seconds since 1970. A passage is dated back to where the level began to rise, so a
    minute waits here until `tracker` has decided about it. With `holes_are_lost`, as on a node, holes in the audio are
    lost time. Otherwise, as with a recorder's duty cycle, they count for nothing.
    """

    def __init__(
        self, tracker: PassageTracker, scale: Scale, time_at: Callable[[float], float], model: str, holes_are_lost: bool
    ) -> None:
        self.counted_s = 0.0
        """Every second before this offset has been put into a minute."""
        self._tracker, self._scale, self._time_at, self._holes_are_lost = tracker, scale, time_at, holes_are_lost
        self._model = model
        self._minutes: deque[_OpenMinute] = deque()
        self._latest: _OpenMinute | None = None
        self._powers: Sequence[Powers] = ()

    def push(self, window: Window, latency_ms: float, energy_uwh: float) -> None:
        self.hear_nothing_until(window.offset_s)
        if powers := [second.powers for second in window.seconds]:
            if self._powers and len(powers[0]) != len(self._powers[0]):
                self.end_row()  # The sound card has come back at another rate, and so with other bands.
            self._powers = powers
        minute = self._minute_at(self.counted_s)
        minute.windows[window.label] += 1
        minute.latency_ms += latency_ms
        minute.energy_uwh += energy_uwh
        if window.fault or not self._powers:
            self._book(_Stretch(FAULTY, self.counted_s, window.end_s))
        else:
            # A window that mostly overlaps the last may complete no second. The last second that was measured then
            # stands in.
            self._book(_Stretch(HEARD, self.counted_s, window.end_s, powers or self._powers[-1:]))

    def hear_nothing_until(self, offset_s: float) -> None:
        if offset_s - self.counted_s < SHORTEST_S:
            return
        if self._holes_are_lost:
            self._book(_Stretch(LOST, self.counted_s, offset_s))
        self.counted_s = offset_s

    def end_row(self) -> None:
        """End the present row now, although its minute has not ended."""
        if self._latest:
            self._latest.is_full = True

    def change_model(self, model: str) -> None:
        self._model = model
        self.end_row()

    def redate(self, seconds: float) -> None:
        """Move the waiting minutes by `seconds`, because the clock has been set forward by that much."""
        self.end_row()
        for minute in self._minutes:
            minute.start, minute.edge = minute.start + seconds, minute.edge + seconds

    def take_decided(self, until_s: float = math.inf, deaf: Iterable[Span] = ()) -> list[Minute]:
        """Remove and return the full minutes up to `until_s` whose passages are decided.

        Time within the `deaf` spans is booked as faulty.
        """
        taken, waiting = [], self._minutes
        while waiting and waiting[0].is_full and waiting[0].to_s <= min(until_s, self._tracker.decided_until_s):
            taken.append(waiting.popleft())
        return self._summed_up(taken, deaf)

    def waiting(self, deaf: Iterable[Span] = ()) -> list[Minute]:
        """Return the minutes that `take_decided` has not taken, as they stand.

        When a stream ends, these complete its record.
        """
        return self._summed_up(self._minutes, deaf)

    def _book(self, stretch: _Stretch) -> None:
        while self.counted_s < stretch.to_s:
            minute = self._minute_at(self.counted_s)
            minute.stretches.append(stretch)
            minute.to_s = self.counted_s = min(stretch.to_s, minute.edge_s)
            minute.is_full = minute.to_s == minute.edge_s

    def _minute_at(self, offset_s: float) -> _OpenMinute:
        if (latest := self._latest) and not latest.is_full and offset_s < latest.edge_s:
            return latest
        self.end_row()
        start = time = self._time_at(offset_s)
        if latest and latest.to_s == offset_s == latest.edge_s and abs(time - latest.edge) < JOINED_WITHIN_S:
            start = latest.edge  # The card and the clock drift apart a little, and each minute takes that up.
        edge = 60.0 * (math.floor(start / 60) + 1)
        self._latest = _OpenMinute(start, edge, offset_s, offset_s, offset_s + max(edge - time, 1e-3), self._model)
        self._minutes.append(self._latest)
        return self._latest

    def _summed_up(self, minutes: Iterable[_OpenMinute], deaf: Iterable[Span]) -> list[Minute]:
        return [
            Minute(self._row(minute, deaf), minute.model, minute.windows, minute.latency_ms, minute.energy_uwh)
            for minute in minutes
            if minute.stretches
        ]

    def _row(self, minute: _OpenMinute, deaf: Iterable[Span]) -> Rows:
        seconds, cells, powers = np.zeros(4), [], list[Powers]()
        for fate, from_s, to_s, own in minute.stretches:
            if fate != HEARD:
                seconds[fate] += min(to_s, minute.to_s) - max(from_s, minute.from_s)
            each_s = (to_s - from_s) / max(1, len(own))
            cells += [(from_s + index * each_s, from_s + (index + 1) * each_s) for index in range(len(own))]
            powers += own
        froms_s, tos_s = np.clip(cells, minute.from_s, minute.to_s).reshape(-1, 2).T
        deaf_s = _overlap_s(froms_s, tos_s, deaf)
        heard_s = tos_s - froms_s - deaf_s
        in_passage_s = np.minimum(heard_s, _overlap_s(froms_s, tos_s, self._tracker.passage_spans_s))
        seconds += heard_s.sum(), deaf_s.sum(), 0, in_passage_s.sum()

        levels_db = np.zeros(MEANS.start + (len(self._powers[0]) if self._powers else SHIPPING_POWERS[-1] + 1))
        if heard_s.any():
            by_second = np.array(powers)
            shipping, without_ships_s = by_second[:, SHIPPING_POWERS], heard_s - in_passage_s
            means = np.average(by_second, axis=0, weights=heard_s)
            quiet = np.average(shipping, axis=0, weights=without_ships_s if without_ships_s.any() else heard_s)
            levels_db = self._scale.decibels(np.r_[percentile(shipping[heard_s > 0], 50), quiet[1:], means])
        by_clock = (minute.edge - minute.start) / (minute.edge_s - minute.from_s)
        duration_s = by_clock * (minute.to_s - minute.from_s)
        row = np.array([minute.start]), np.array([duration_s]), by_clock * seconds[None]
        return Rows(*row, levels_db[None].astype(np.float32))


def _overlap_s(froms_s: Floats, tos_s: Floats, spans: Iterable[Span]) -> Floats:
    """Return how many seconds of each interval lie within the spans, which must not overlap each other."""
    overlap_s = np.zeros(len(froms_s))
    for from_s, to_s in spans if len(froms_s) else ():
        if from_s < tos_s[-1] and froms_s[0] < to_s:
            overlap_s += np.maximum(0, np.minimum(tos_s, to_s) - np.maximum(froms_s, from_s))
    return overlap_s

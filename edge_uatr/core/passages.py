"""From windows to passages: one report for each ship."""

from collections import deque
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from edge_uatr.core.levels import Powers, decibels, percentile, stacked
from edge_uatr.core.manifest import VESSEL, Manifest
from edge_uatr.core.verdict import Window, decide, ship_probability

State = Literal["start", "ongoing", "end"]
Ending = Literal["quiet", "fault", "gap", "stop", "model", "crash"]

STEPS = 512
"""The most that a passage remembers of its course. Past this, neighbouring steps are merged."""
HALVING_DB = 2.0
"""A window this much quieter has half the say in a passage's type."""
SEVERAL_SIDE_S = 24.0
SEVERAL_CONFIDENCE = 0.75
SEVERAL_DIP_DB = 6.0


class PassageRules(Struct, frozen=True, forbid_unknown_fields=True):
    """The thresholds and waits that decide when a passage starts and ends."""

    average_s: Annotated[
        float, Meta(ge=1, le=600, description="The span over which the probability of a ship is averaged.")
    ] = 18.0
    open_above: Annotated[float, Meta(gt=0.5, le=1, description="A passage starts when that average reaches this.")] = (
        0.75
    )
    close_below: Annotated[float, Meta(gt=0, le=1, description="It may end once the average is below this.")] = 0.4
    close_after_s: Annotated[
        float, Meta(ge=0, le=3600, description="It ends this long after the ship was last heard.")
    ] = 45.0
    report_every_s: Annotated[
        float, Meta(ge=10, le=86_400, description="A ship that stays is reported again this often.")
    ] = 1800.0

    def __post_init__(self) -> None:
        if self.close_below > self.open_above:
            raise ValueError("close_below must be no higher than open_above")


class Passage(Struct, frozen=True):
    """A passage as it stands."""

    state: State
    offset_s: float
    duration_s: float
    label: str
    confidence: float
    probabilities: dict[str, float]
    """By ship type, pooled over the windows."""
    loudest_offset_s: float
    several: bool
    """The type changed for good, or the level had two clear peaks."""
    ending: Ending | None
    powers: Powers | None
    """The mean of `Second.powers` over its vessel windows."""


class _Step(NamedTuple):
    duration_s: float
    types: NDArray[np.float64]
    """Probabilities by type, times the duration."""
    level_db: float


class _Course:
    """What one passage has heard, from its first vessel window to its latest."""

    def __init__(self, offset_s: float) -> None:
        self.offset_s = self.end_s = self.reported_s = self.loudest_s = offset_s
        self.steps: list[_Step] = []
        self.energy: Powers | None = None
        self.seconds = 0
        self._loudest_db = self._level_db = -np.inf
        self._step_s = 0.0

    def add(self, window: Window, manifest: Manifest) -> None:
        # After a swap to a shorter window, the first few may lie within the old model's last.
        if (fresh_s := min(window.duration_s, window.end_s - self.end_s)) <= 0:
            return
        self.end_s = window.end_s
        if window.seconds and ship_probability(window.probabilities, manifest) > 0.5:
            rows = [second.powers for second in window.seconds]
            # The median second, so that a clank does not pass for the ship's closest approach.
            self._level_db = float(decibels(sorted(row[0] for row in rows)[(len(rows) - 1) // 2]))
            self.energy = stacked(rows if self.energy is None else [*rows, self.energy]).sum(axis=0)
            self.seconds += len(rows)
        if self._level_db > self._loudest_db:
            self._loudest_db, self.loudest_s = self._level_db, window.offset_s + window.duration_s / 2
        step = _Step(fresh_s, fresh_s * np.array([window.probabilities[t] for t in manifest.types]), self._level_db)
        self.steps.append(
            _merged(self.steps.pop(), step) if self.steps and self.steps[-1].duration_s < self._step_s else step
        )
        if len(self.steps) == STEPS:
            self.steps = list(map(_merged, self.steps[::2], self.steps[1::2]))
            self._step_s = (self.end_s - self.offset_s) / len(self.steps)


class PassageTracker:
    """Two thresholds and a wait, so that a ship that fades in and out is still one passage."""

    def __init__(self, manifest: Manifest, rules: PassageRules) -> None:
        self.manifest, self._rules = manifest, rules
        self._recent: deque[Window] = deque()
        self._undecided: list[Window] = []
        self._course: _Course | None = None

    @property
    def loudest_offset_s(self) -> float | None:
        """The loudest moment so far of the open passage, if there is one."""
        return self._course.loudest_s if self._course else None

    def push(self, window: Window) -> list[Passage]:
        if self.manifest.background is None:
            return []
        if window.fault:
            return self.wait_until(window.end_s, "fault")
        reports = self.wait_until(window.offset_s, "gap")
        recent, rules = self._recent, self._rules
        recent.append(window)
        while len(recent) > 1 and window.end_s - recent[0].offset_s > rules.average_s + 0.01:
            recent.popleft()
        # Time that was not heard counts as empty sea, so that a moment of sound after a gap is no ship.
        heard_s = sum(
            min(w.duration_s, later.offset_s - w.offset_s) for w, later in zip(recent, list(recent)[1:], strict=False)
        )
        heard = min(1, (heard_s + window.duration_s) / (rules.average_s - rules.average_s % window.duration_s or 1))
        average = sum(map(self._ship_probability, recent)) / len(recent)

        if self._course:
            self._undecided.append(window)
            if self._ship_probability(window) > 0.5 and average >= rules.close_below:
                self._extend(self._course)
            reports += self.wait_until(window.end_s, "quiet")
        elif average * heard >= rules.open_above:
            loud = [index for index, w in enumerate(recent) if self._ship_probability(w) > 0.5]
            self._course = _Course(recent[loud[0]].offset_s)
            self._undecided = list(recent)[loud[0] :]
            self._extend(self._course)
            reports += self.report("start")
        if self._course and self._course.end_s - self._course.reported_s >= rules.report_every_s:
            self._course.reported_s = self._course.end_s
            reports += self.report("ongoing")
        return reports

    def wait_until(self, offset_s: float, ending: Ending) -> list[Passage]:
        """End the open passage if, by `offset_s`, its ship has not been heard for long enough."""
        if self._course and offset_s - self._course.end_s > self._rules.close_after_s + 0.01:
            return self.close(ending)
        return []

    def close(self, ending: Ending) -> list[Passage]:
        reports = self.report("end", ending)
        self._course, self._undecided = None, []
        self._recent.clear()
        return reports

    def change_model(self, manifest: Manifest) -> list[Passage]:
        """A passage carries on under a model with the same labels, and ends under any other."""
        same = (manifest.labels, manifest.background) == (self.manifest.labels, self.manifest.background)
        reports = [] if same else self.close("model")
        self.manifest = manifest
        return reports

    def report(self, state: State, ending: Ending | None = None) -> list[Passage]:
        """The open passage as it stands, if there is one."""
        if not (course := self._course):
            return []
        durations, types, levels = map(np.array, zip(*course.steps, strict=True))
        votes = _nearness(levels) @ types
        pooled = dict(zip(self.manifest.types, (votes / votes.sum()).tolist(), strict=True))
        label, confidence = decide(pooled | {str(self.manifest.background): 0.0}, self.manifest)
        return [
            Passage(
                state,
                course.offset_s,
                course.end_s - course.offset_s,
                label,
                float(types.sum() / durations.sum()) if label == VESSEL else confidence,
                pooled,
                course.loudest_s,
                _type_changes(types) or _two_peaks(durations, levels),
                ending,
                None if course.energy is None else course.energy / np.float32(course.seconds),
            )
        ]

    def _ship_probability(self, window: Window) -> float:
        return ship_probability(window.probabilities, self.manifest)

    def _extend(self, course: _Course) -> None:
        for window in self._undecided:
            course.add(window, self.manifest)
        self._undecided = []


def passages_in(windows: Iterable[Window], manifest: Manifest, rules: PassageRules) -> list[Passage]:
    """The finished passages of a whole recording."""
    tracker = PassageTracker(manifest, rules)
    reports = [report for window in windows for report in tracker.push(window)] + tracker.close("stop")
    return [report for report in reports if report.state == "end"]


def _merged(first: _Step, second: _Step) -> _Step:
    duration_s = first.duration_s + second.duration_s
    level_db = (first.level_db * first.duration_s + second.level_db * second.duration_s) / duration_s
    return _Step(duration_s, first.types + second.types, level_db)


def _nearness(levels_db: NDArray[np.float64]) -> NDArray[np.float64]:
    """How much each step says about the type. A faint ship is mostly sea, but no one bang may outvote the rest."""
    levels_db = np.maximum(levels_db, -300)
    return np.asarray(2 ** (np.minimum(0, levels_db - percentile(levels_db, 80)) / HALVING_DB))


def _type_changes(types: NDArray[np.float64]) -> bool:
    """Whether some moment has one sure type before it and another after it."""
    before = np.cumsum(types, axis=0)
    sides = np.stack((before, before[-1] - before))
    ship_s = sides.sum(axis=2)
    sure = (ship_s >= 0.9 * SEVERAL_SIDE_S) & (sides.max(axis=2) >= SEVERAL_CONFIDENCE * ship_s)
    return bool((sure.all(axis=0) & (sides[0].argmax(axis=1) != sides[1].argmax(axis=1))).any())


def _two_peaks(durations: NDArray[np.float64], levels_db: NDArray[np.float64]) -> bool:
    span = max(3, round(0.75 * SEVERAL_SIDE_S / durations.mean()))
    levels_db = levels_db[np.isfinite(levels_db)]
    if len(levels_db) <= span:
        return False
    smooth = percentile(np.lib.stride_tricks.sliding_window_view(levels_db, span).T, 50)
    walls = np.minimum(np.maximum.accumulate(smooth), np.maximum.accumulate(smooth[::-1])[::-1])
    return bool((walls - smooth).max() >= SEVERAL_DIP_DB)

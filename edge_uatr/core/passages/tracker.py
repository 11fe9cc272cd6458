"""When passages start and end. docs/passages.md gives the rules in words."""

from collections import deque
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from edge_uatr.core.levels import Powers
from edge_uatr.core.manifest import Manifest
from edge_uatr.core.passages import swells
from edge_uatr.core.passages.course import Course
from edge_uatr.core.passages.judge import Judge
from edge_uatr.core.passages.picture import picture_of
from edge_uatr.core.passages.report import Ending, Passage, State, sum_up
from edge_uatr.core.passages.rules import PassageRules
from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.core.passages.steps import STEP_S, WHOLE_RANGE, Step, Steps, range_levels
from edge_uatr.core.pipeline import Predict
from edge_uatr.core.verdict import Window, ship_probability

LONGEST_HOLE_S = 600.0
"""Levels are not compared across a longer hole in the audio."""
SHORTEST_RUN_STEPS = 2
ARRIVED_STEPS = 60
"""For this long after the audio begins, a ship may be there without having been heard to arrive."""


class PassageTracker:
    """Takes metered windows in order, and returns the reports that each one causes. `site` is learned as it goes.

    With `bridges_holes`, as for a recorder's duty cycle, a passage stays open across holes of up to ten minutes.
    """

    def __init__(
        self, manifest: Manifest, predict: Predict, rules: PassageRules, site: SiteHistory, bridges_holes: bool = False
    ) -> None:
        self._bridges_holes = bridges_holes
        self.site = site
        self._manifest, self._rules = manifest, rules
        self._average_steps = max(1, round(rules.average_s / STEP_S))
        self._judge = Judge(manifest, predict, self._average_steps)
        self._forget()

    def _forget(self) -> None:
        self._steps, self._seconds = Steps(), list[Powers]()
        self._ship_odds: deque[float] = deque(maxlen=self._average_steps)
        self._open: Course | None = None
        self._last: Course | None = None
        """The open passage, or else the one before."""
        self._model_may_open = True
        self._run_start = 0
        """The first step after the latest long hole."""

    @property
    def loudest_offset_s(self) -> float | None:
        """The loudest moment so far of the open passage, if there is one."""
        return self._open.loudest_s if self._open else None

    @property
    def rise_db(self) -> float | None:
        """How far the latest step is above the quiet, in the range of bands where that is most."""
        if self.site.quiet_by_range is None or not self._steps.end:
            return None
        return float((self._steps.latest(1) - self.site.quiet_by_range).max())

    def push(self, window: Window) -> list[Passage]:
        if window.fault:
            return self.wait_until(window.end_s, "fault")
        reports = self.wait_until(window.offset_s, "gap")
        self._seconds += [second.powers for second in window.seconds]
        while len(self._seconds) >= STEP_S:
            self._add_step(window)
            if self._manifest.background is not None:
                self._ship_odds.append(self._probability_of_ship())
                reports += self._follow(self._average_steps)
        return reports

    def wait_until(self, offset_s: float, ending: Ending) -> list[Passage]:
        """Nothing was heard up to `offset_s`. If that is for long enough, the open passage ends."""
        if not self._steps.end:
            return []
        hole_s = offset_s - self._end_s(self._steps.end) - len(self._seconds)
        if hole_s <= max(self._rules.close_after_s, 1) + 0.01:
            return []
        reports = self._end_run()
        self._seconds.clear()
        if hole_s > LONGEST_HOLE_S + STEP_S or ending == "fault" or not self._bridges_holes:
            reports += self.close(ending)
            self._ship_odds.clear()
            self._model_may_open = True
        if hole_s > LONGEST_HOLE_S + STEP_S:
            self._forget()
        return reports

    def finish(self) -> list[Passage]:
        """The audio has ended."""
        return self._end_run() + self.close("stop")

    def close(self, ending: Ending) -> list[Passage]:
        if not (course := self._open):
            return []
        (report,) = self.report("end", ending)
        course.ending, self._open = ending, None
        return [replace(report, picture=picture_of(self._steps, course.start, course.stop, self.site.quiet_db))]

    def change_model(self, manifest: Manifest, predict: Predict) -> list[Passage]:
        """A passage carries on under the new model, so that its ship is counted once, unless that makes no passages."""
        reports = self.close("model") if manifest.background is None else []
        if manifest.front_end != self._manifest.front_end:
            self._steps.forget_spectra()
        self._manifest, self._judge = manifest, Judge(manifest, predict, self._average_steps)
        return reports

    def report(self, state: State, ending: Ending | None = None) -> list[Passage]:
        """The open passage as it stands, if there is one."""
        if not (course := self._open):
            return []
        steps = self._steps.between(course.start, course.stop)
        levels_db = self._steps.smoothed(course.start, course.stop, 1)[:, course.range]
        return [sum_up(state, ending, steps, levels_db, course.quiet_db, course.sureness, self._manifest)]

    def _end_s(self, stop: int) -> float:
        return self._steps[stop - 1].offset_s + STEP_S

    def _add_step(self, window: Window) -> None:
        assert window.decibels is not None
        width = min(map(len, self._seconds))
        seconds = np.array([powers[:width] for powers in self._seconds[:STEP_S]])
        offset_s = max(window.end_s - len(self._seconds), self._end_s(self._steps.end) if self._steps.end else 0)
        del self._seconds[:STEP_S]
        step = Step(
            offset_s,
            seconds.sum(axis=0) / STEP_S,
            ship_probability(window.probabilities, self._manifest),
            window.probabilities,
            window.nameable,
            (np.einsum("bt->b", window.decibels) / window.decibels.shape[1]).astype(np.float16),
        )
        # The median second, so that a knock or a dropout counts for nothing.
        self._steps.append(step, np.sort(range_levels(seconds[:, 1:]), axis=0)[STEP_S // 2])
        self._judge.push(window.decibels)
        self.site.push(step.powers, in_passage=bool(self._open and self._open.quiet_db is not None))

    def _end_run(self) -> list[Passage]:
        """A run of audio that was too short for the usual average is judged on what there was."""
        count, self._run_start = self._steps.end - self._run_start, self._steps.end
        if self._open or not SHORTEST_RUN_STEPS <= count <= len(self._ship_odds) or count >= self._average_steps:
            return []
        return self._follow(count)

    def _follow(self, count: int) -> list[Passage]:
        """Decide what the latest step means, from the model's average over `count` steps."""
        average = sum(list(self._ship_odds)[-count:]) / count
        if average < self._rules.close_below and len(self._ship_odds) >= count:
            self._model_may_open = True
        if reports := self._start_at_a_swell(count):
            return reports
        if self._open:
            return self._go_on(self._open)
        return self._start_without_a_swell(average, count) if average >= self._rules.open_above else []

    def _probability_of_ship(self) -> float:
        """In the latest step. An open passage's ship may be drowned in the whole window, yet clear in what rose."""
        latest = self._steps.end - 1
        whole = self._steps[latest].ship
        if whole > 0.5 or not (self._open and self._open.swell):
            return whole
        return max(whole, self._judge.one(self._steps, self._open.swell, latest))

    def _start_at_a_swell(self, count: int) -> list[Passage]:
        steps, last, quiet_db = self._steps, self._last, self.site.quiet_by_range
        # What rises from a faint passage is most likely its own ship, coming nearer.
        if self._open and self._open.is_faint:
            return []
        swell = swells.find_swell(steps, last.start if last else 0, quiet_db)
        if not swell or (last and not last.is_followed_by(swell)):
            return []
        if (sureness := self._judge.average(steps, swell, count)) < self._rules.open_above:
            return []
        start, reports = max(swells.foot_of(steps, swell), last.stop if last else 0), []
        if self._open:
            start = self._open.trough_before(swell)
            self._open.stop = min(self._open.stop, start)
            reports = self.close("ambient" if self._open.may_be_ambient() else "next")
        own_quiet_db = swell.trough_db if quiet_db is None else min(swell.trough_db, quiet_db[swell.range])
        floor_db = swell.trough_db + swells.FOOT_DB
        return reports + self._start(Course(steps, start, swell.range, sureness, own_quiet_db, floor_db, swell))

    def _start_without_a_swell(self, average: float, count: int) -> list[Passage]:
        """The model hears a ship that was not heard to arrive: the site has no history, or the audio has just begun."""
        steps, last, quiet_db = self._steps, self._last, self.site.quiet_by_range
        heard = [steps.end - len(self._ship_odds) + index for index, odds in enumerate(self._ship_odds) if odds > 0.5]
        start = max(heard[0], steps.end - count, last.stop if last else 0)
        if quiet_db is None or not self.site.is_known:
            return self._start(Course(steps, start, WHOLE_RANGE, average)) if self._model_may_open else []
        if last or steps.end > ARRIVED_STEPS:
            return []
        above_db = steps.mean(0, steps.end) - quiet_db
        if above_db[own := int(above_db.argmax())] < swells.ABOVE_QUIET_DB:
            return []
        return self._start(Course(steps, start, own, average, quiet_db[own], quiet_db[own] + swells.FOOT_DB))

    def _start(self, course: Course) -> list[Passage]:
        self._open = self._last = course
        self._model_may_open = False
        self._ship_odds.extend([course.sureness] * self._average_steps)
        return self.report("start")

    def _go_on(self, course: Course) -> list[Passage]:
        rules, average = self._rules, sum(self._ship_odds) / len(self._ship_odds)
        is_heard = self._ship_odds[-1] > 0.5 and average >= rules.close_below
        if ending := course.extend(is_heard, average, rules.close_after_s):
            return self.close(ending)
        if self._end_s(course.stop) - course.reported_s >= rules.report_every_s:
            course.reported_s = self._end_s(course.stop)
            return self.report("ongoing")
        return []


def passages_in(windows: Iterable[Window], tracker: PassageTracker) -> list[Passage]:
    """The ships of a whole recording. What turned out to be the site's own sound is left out."""
    reports = [report for window in windows for report in tracker.push(window)] + tracker.finish()
    return [report for report in reports if report.state == "end" and report.ending != "ambient"]

"""Decides when passages start and end. docs/passages.md gives the rules in words, and `tuning.py` their constants."""

from collections import deque
from collections.abc import Callable, Iterable
from copy import replace
from enum import Enum, auto

import numpy as np

from edge_uatr.core.levels import Powers
from edge_uatr.core.manifest import Manifest
from edge_uatr.core.passages import swells
from edge_uatr.core.passages.judge import RiseJudge
from edge_uatr.core.passages.open_passage import OpenPassage, Origin
from edge_uatr.core.passages.picture import picture_of
from edge_uatr.core.passages.report import Ending, Passage, State, sum_up
from edge_uatr.core.passages.rules import PassageRules
from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.core.passages.steps import STEP_S, WHOLE_RANGE, Step, Steps, range_levels
from edge_uatr.core.passages.swells import Swell
from edge_uatr.core.passages.tuning import TUNING, Tuning
from edge_uatr.core.pipeline import Predict
from edge_uatr.core.verdict import Window, ship_probability

KEPT_SPANS = 64
"""The tracker remembers the times of this many ended passages, for the record of the sound.

Fewer than this can end while the record waits for one passage to be decided.
"""


class Phase(Enum):
    """What the tracker is doing. In every phase but the first, a swell that is a new ship starts a passage."""

    RESUMING = auto()
    """The node has restarted during a passage. The first step is taken to hold that ship, which is counted already."""
    BEGINNING = auto()
    """The audio has just begun or the site has no history, so a ship may be there without a swell."""
    WAITING = auto()
    """Only a swell starts a passage."""
    FOLLOWING = auto()
    """A passage is open."""


class PassageTracker:
    """Takes windows with their levels, in order, and returns the reports of passages that each window causes.

    The tracker also adds to the history in `site`. With `bridges_holes`, as for a recorder's duty cycle, a passage
    stays open across holes of up to ten minutes. `explain` is given a sentence for each rule that fires.
    """

    def __init__(
        self,
        manifest: Manifest,
        predict: Predict,
        rules: PassageRules,
        site: SiteHistory,
        bridges_holes: bool = False,
        explain: Callable[[str], object] = lambda _: None,
        tuning: Tuning = TUNING,
    ) -> None:
        self.site, self.phase = site, Phase.BEGINNING
        self._manifest, self._rules, self._tuning = manifest, rules, tuning
        self._bridges_holes, self._explain = bridges_holes, explain
        self._judge = RiseJudge(manifest, predict, rules.average_steps)
        self._steps = Steps()
        self._seconds: list[Powers] = []
        """The levels of the seconds that have yet to make a step."""
        self._run_start = 0
        """The number of the first step after the latest hole."""
        self._latest: OpenPassage | None = None
        """The passage that is open or, if none is open, the last one that ended."""
        self._ended_spans_s: deque[tuple[float, float]] = deque(maxlen=KEPT_SPANS)
        self._calm_s = 0.0
        """The latest offset at which no swell can have been rising."""

    @property
    def has_a_ship(self) -> bool:
        """Whether a passage is open, or is expected to be."""
        return self.phase in (Phase.FOLLOWING, Phase.RESUMING)

    @property
    def loudest_offset_s(self) -> float | None:
        """The loudest moment so far of the open passage, if there is one."""
        return self._steps[passage.loudest].offset_s + STEP_S / 2 if (passage := self._open) else None

    @property
    def rise_db(self) -> float | None:
        """How far the latest step is above the quiet, in the range of bands where it is furthest above."""
        if self.site.quiet_by_range is None or not self._steps.end:
            return None
        return float((self._steps.latest(1) - self.site.quiet_by_range).max())

    @property
    def passage_spans_s(self) -> list[tuple[float, float]]:
        """The offsets at which the latest passages start and end. The last passage may still be open."""
        return [*self._ended_spans_s, *([self._span_s(self._open)] if self._open else [])]

    @property
    def decided_until_s(self) -> float:
        """The offset before which `passage_spans_s` is not going to change."""
        if passage := self._open:
            start_s, end_s = self._span_s(passage)
            return start_s if passage.may_be_ambient() else end_s
        longest_wait_s = STEP_S * self._tuning.undecided_steps
        return max(self._calm_s, self._end_s(self._steps.end) - longest_wait_s) - self._rules.average_s

    def expect_a_counted_ship(self) -> None:
        """Call this before the first window, if a passage was open when the node stopped a moment ago."""
        self.phase = Phase.RESUMING

    def push(self, window: Window) -> list[Passage]:
        if window.fault:
            return self.wait_until(window.end_s, "fault")
        reports = self.wait_until(window.offset_s, "gap")
        self._seconds += [second.powers for second in window.seconds]
        while len(self._seconds) >= STEP_S:
            self._add_step(window)
            if self._manifest.background is not None:
                reports += self._decide(self._rules.average_steps)
        return reports

    def wait_until(self, offset_s: float, ending: Ending) -> list[Passage]:
        """Note that nothing was heard up to `offset_s`. If the hole is long enough, end the open passage."""
        hole_s = offset_s - self._end_s(self._steps.end) - len(self._seconds)
        is_long = hole_s > STEP_S * self._tuning.longest_hole_steps
        if hole_s <= max(self._rules.close_after_s, 1) + 0.01:
            return []
        self._calm_s = offset_s
        if not (self._steps.end or is_long):
            return []
        reports = self._end_run()
        self._seconds.clear()
        if is_long or ending == "fault" or not self._bridges_holes:
            reports += self.close(ending)
            self.phase = Phase.BEGINNING
        if is_long and self._steps.end:
            self._steps, self._run_start, self._latest = Steps(), 0, None
        return reports

    def finish(self) -> list[Passage]:
        """Return the last reports when the audio ends, closing any open passage."""
        return self._end_run() + self.close("stop")

    def close(self, ending: Ending) -> list[Passage]:
        if not (passage := self._open):
            return []
        self._note(f'the passage ends as "{ending}"')
        picture = picture_of(self._steps, passage.start, passage.stop, self.site.quiet_db)
        reports = [replace(report, picture=picture) for report in self.report("end", ending)]
        if ending != "ambient":
            self._ended_spans_s.append(self._span_s(passage))
        # While the model still hears a ship, it alone must not start the same passage again.
        self.phase = Phase.BEGINNING if passage.ship_probability < self._rules.close_below else Phase.WAITING
        return reports

    def change_model(self, manifest: Manifest, predict: Predict) -> list[Passage]:
        """Switch to another model.

        An open passage carries on, so that its ship is counted once. The passage is closed only if the new model has no
        background label, and so cannot make passages.
        """
        reports = self.close("model") if manifest.background is None else []
        if manifest.front_end != self._manifest.front_end:
            self._steps.forget_spectra()
        self._manifest, self._judge = manifest, RiseJudge(manifest, predict, self._rules.average_steps)
        return reports

    def report(self, state: State, ending: Ending | None = None) -> list[Passage]:
        """Return a report of the open passage so far.

        The list is empty if none is open, or if its ship was counted before a restart.
        """
        if not (passage := self._open) or passage.origin is Origin.COUNTED_BEFORE:
            return []
        steps = self._steps.between(passage.start, passage.stop)
        levels_db = self._steps.smoothed(passage.start, passage.stop, 1)[:, passage.bands]
        return [
            sum_up(state, ending, steps, levels_db, passage.quiet_db, passage.sureness, self._manifest, self._tuning)
        ]

    @property
    def _open(self) -> OpenPassage | None:
        return self._latest if self.phase is Phase.FOLLOWING else None

    def _end_s(self, stop: int) -> float:
        """Return the offset at which the step before `stop` ends."""
        return self._steps[stop - 1].offset_s + STEP_S if stop else 0.0

    def _span_s(self, passage: OpenPassage) -> tuple[float, float]:
        return self._steps[passage.start].offset_s, self._end_s(passage.stop)

    def _note(self, what: str) -> None:
        self._explain(f"At {self._end_s(self._steps.end):.0f} s, {what}.")

    def _add_step(self, window: Window) -> None:
        assert window.decibels is not None
        width = min(map(len, self._seconds))
        seconds = np.array([powers[:width] for powers in self._seconds[:STEP_S]])
        offset_s = max(window.end_s - len(self._seconds), self._end_s(self._steps.end))
        del self._seconds[:STEP_S]
        step = Step(
            offset_s,
            seconds.mean(axis=0, dtype=np.float32),
            ship_probability(window.probabilities, self._manifest),
            window.probabilities,
            window.nameable,
            (np.einsum("bt->b", window.decibels) / window.decibels.shape[1]).astype(np.float16),
        )
        # A step's level is that of its median second, so that a knock or a dropout counts for nothing.
        self._steps.append(step, np.sort(range_levels(seconds[:, 1:]), axis=0)[STEP_S // 2])
        self._judge.push(window.decibels)
        if (self.rise_db or 0) <= self._tuning.foot_db:
            self._calm_s = offset_s
        self.site.push(step.powers, in_passage=bool((passage := self._open) and passage.origin is Origin.SWELL))

    def _end_run(self) -> list[Passage]:
        """End an unbroken run of audio. A run too short for the usual average is judged on the steps that it has."""
        count, reports = self._steps.end - self._run_start, []
        is_short = self._tuning.shortest_run_steps <= count < self._rules.average_steps
        if is_short and not self._open and self._manifest.background is not None:
            reports = self._decide(count)
        self._run_start = self._steps.end
        return reports

    def _decide(self, count: int) -> list[Passage]:
        """Start, follow or end a passage for the latest step. The model's answers are averaged over `count` steps."""
        if self.phase is Phase.RESUMING:
            return self._start_as_already_there(Origin.COUNTED_BEFORE, self._steps.end - 1, sureness=1.0)
        since = self._latest.start if self._latest else 0
        swell = swells.find_swell(self._steps, since, self.site.quiet_by_range, self._tuning)
        if swell and (new_ship := self._as_a_new_ship(swell)):
            start, why_new = new_ship
            sureness = self._judge.average(self._steps, swell, count)
            if sureness >= self._rules.open_above:
                self._note(why_new)
                return self._start_at(swell, start, sureness)
            self._note(f"what rose is a ship with a probability of only {sureness:.2f}")
        if passage := self._open:
            return self._follow(passage)
        return self._look_for_a_ship_without_a_swell(count) if self.phase is Phase.BEGINNING else []

    def _as_a_new_ship(self, swell: Swell) -> tuple[int, str] | None:
        """Return the step at which the swell's own passage would start, and the reason that it counts as a new ship.

        Return None if the swell may still belong to the last ship.
        """
        steps, latest, tuning = self._steps, self._latest, self._tuning
        if not latest or (not self._open and swell.trough.start >= latest.stop):
            return swell.foot, "the level rose while no passage was open"
        foot = swell.foot if self._open else max(swell.foot, latest.stop)
        if dip := swells.dip_before(steps, swell, latest.start, latest.opened, tuning):
            return dip if self._open else foot, "the level dipped after the last ship, and rose again"
        if swells.follows_a_plateau(steps, swell, latest.opened, tuning):
            return foot, "the level rose after it had long been steady"
        return None

    def _start_at(self, swell: Swell, start: int, sureness: float) -> list[Passage]:
        reports = []
        if earlier := self._open:
            earlier.stop = min(earlier.stop, start)
            reports = self.close("ambient" if earlier.may_be_ambient() else "next")
        quiet_db = swell.trough_db
        if self.site.quiet_by_range is not None:
            quiet_db = min(quiet_db, self.site.quiet_by_range[swell.bands])
        floor_db = swell.trough_db + self._tuning.foot_db
        return reports + self._start(Origin.SWELL, start, swell.bands, sureness, quiet_db, floor_db, swell)

    def _look_for_a_ship_without_a_swell(self, count: int) -> list[Passage]:
        steps, tuning = self._steps, self._tuning
        if self.site.is_known and (self._latest or steps.end > tuning.arrival_steps):
            self.phase = Phase.WAITING
            return []
        numbers = range(max(steps.end - count, self._latest.stop if self._latest else 0), steps.end)
        if (average := sum(steps[number].ship for number in numbers) / count) < self._rules.open_above:
            return []
        start = next(number for number in numbers if steps[number].ship > 0.5)
        if (quiet_db := self.site.quiet_by_range) is None or not self.site.is_known:
            return self._start(Origin.NO_HISTORY, start, WHOLE_RANGE, average)
        if (steps.mean(0, steps.end) - quiet_db).max() < tuning.above_quiet_db:
            return []
        return self._start_as_already_there(Origin.ALREADY_THERE, start, average)

    def _start_as_already_there(self, origin: Origin, start: int, sureness: float) -> list[Passage]:
        """Follow a ship in the range of bands in which it stands most above the quiet, if the quiet is known."""
        if (quiet_db := self.site.quiet_by_range) is None:
            return self._start(origin, start, WHOLE_RANGE, sureness)
        own = int((self._steps.mean(0, self._steps.end) - quiet_db).argmax())
        return self._start(origin, start, own, sureness, quiet_db[own], quiet_db[own] + self._tuning.foot_db)

    def _start(
        self,
        origin: Origin,
        start: int,
        bands: int,
        sureness: float,
        quiet_db: float | None = None,
        floor_db: float = -np.inf,
        swell: Swell | None = None,
    ) -> list[Passage]:
        self._note(f"a passage starts, because {origin.value}")
        self._latest = OpenPassage(
            origin, self._steps, self._rules, self._tuning, start, bands, sureness, quiet_db, floor_db, swell
        )
        self.phase = Phase.FOLLOWING
        return self.report("start")

    def _follow(self, passage: OpenPassage) -> list[Passage]:
        latest = self._steps.end - 1
        probability = self._steps[latest].ship
        if passage.swell and probability <= self._tuning.drowned_below:
            probability = max(probability, self._judge.one(self._steps, passage.swell, latest))
        if ending := passage.extend(probability):
            return self.close(ending)
        if self._end_s(passage.stop) - passage.reported_s < self._rules.report_every_s:
            return []
        passage.reported_s = self._end_s(passage.stop)
        return self.report("ongoing")


def passages_in(windows: Iterable[Window], tracker: PassageTracker) -> list[Passage]:
    """Return the final report of each ship in a recording. What turned out to be the site's own sound is left out."""
    reports = [report for window in windows for report in tracker.push(window)] + tracker.finish()
    return [report for report in reports if report.state == "end" and report.ending != "ambient"]

"""Scoring passages on simulated scenes: recorded ships, faded in and out over recorded sea."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from edge_uatr.common import parallel
from edge_uatr.core.manifest import BACKGROUND, VESSEL, Score
from edge_uatr.core.passages import Passage, PassageRules, PassageTracker, passages_in
from edge_uatr.core.verdict import likeliest_type
from edge_uatr.data.answers import Answers
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.scenes.simulate import FAINTEST_DB, RATE, looped, passing, unit
from edge_uatr.evaluation.scenes.sounds import Sea, Seas, excerpt
from edge_uatr.evaluation.scores import score
from edge_uatr.model.classifier import Classifier

SHIP_S, QUIET_S, LOUDEST_DB = 180, 90, 15.0
AUDIBLE_AFTER_S = SHIP_S / 3 * -FAINTEST_DB / (LOUDEST_DB - FAINTEST_DB)
"""When a passing ship has as much power as the sea."""
DEEPSHIP_RMS = 0.0007
"""The level of the scenes' sea, for models that depend on gain."""


class PassageScores(Struct):
    """How well passages match the ships in simulated scenes."""

    scene_hours: float
    exactly_one: Score
    """Of the ships. The next three are the ways to fail."""
    missed: int
    split: int
    merged: int
    false_in_scenes: int
    passage_type_right: Score
    window_type_right: float | None
    """The share of the same passages' vessel windows."""
    start_delay_s: tuple[float, float] | None
    """From when a ship is level with the sea to its `start` message: the median and the worst."""
    background_hours: float
    false_in_background: int
    """In the background recordings as they are."""


class _Fate(NamedTuple):
    """What became of one ship. The rest is known only if it was found, and the last two only if it has a type."""

    name: Literal["found", "missed", "split", "merged"]
    delay_s: float | None = None
    type_right: bool | None = None
    windows_right: float | None = None


class _Played(NamedTuple):
    duration_s: float
    fates: list[_Fate]
    false_passages: int


class PassageTrial:
    """Plays scenes to one model, or to each fold's, and pools the results."""

    def __init__(self) -> None:
        self._scenes: list[_Played] = []
        self._background_s, self._false_in_background = 0.0, 0

    def add(self, classifier: Classifier, heard: Sequence[Answers], seas: Seas) -> None:
        for each in (h for h in heard if h.recording.label == BACKGROUND):
            self._background_s += each.recording.duration_s
            self._false_in_background += len(passages_in(each.windows, classifier.manifest, PassageRules()))
        ships = [h.recording for h in heard if h.recording.label != BACKGROUND]
        # Two to a scene, so that ships can be merged as well as split.
        pairs = (ships[first : first + 2] for first in range(0, len(ships), 2))
        self._scenes += parallel.mapped(lambda pair: _play(classifier, pair, seas.behind(pair[0])), pairs)

    def scores(self) -> PassageScores | None:
        if not (self._scenes or self._background_s):
            return None
        fates = [fate for scene in self._scenes for fate in scene.fates]
        counts = Counter(fate.name for fate in fates)
        delays_s = [fate.delay_s for fate in fates if fate.delay_s is not None]
        windows_right = [fate.windows_right for fate in fates if fate.windows_right is not None]
        return PassageScores(
            scene_hours=round(sum(scene.duration_s for scene in self._scenes) / 3600, 2),
            exactly_one=score([fate.name == "found" for fate in fates]),
            missed=counts["missed"],
            split=counts["split"],
            merged=counts["merged"],
            false_in_scenes=sum(scene.false_passages for scene in self._scenes),
            passage_type_right=score([fate.type_right for fate in fates if fate.type_right is not None]),
            window_type_right=round(statistics.mean(windows_right), 3) if windows_right else None,
            start_delay_s=(round(statistics.median(delays_s), 1), round(max(delays_s), 1)) if delays_s else None,
            background_hours=round(self._background_s / 3600, 2),
            false_in_background=self._false_in_background,
        )


def _play(classifier: Classifier, ships: Sequence[Recording], sea: Sea) -> _Played:
    manifest = classifier.manifest
    starts_s = [QUIET_S + index * (SHIP_S + QUIET_S) for index in range(len(ships))]
    scene = sea(starts_s[-1] + SHIP_S + QUIET_S)
    for ship, start_s in zip(ships, starts_s, strict=True):
        scene[start_s * RATE : (start_s + SHIP_S) * RATE] += passing(unit(looped(excerpt(ship), SHIP_S)), LOUDEST_DB)
    scene *= DEEPSHIP_RMS
    windows = classifier.pipeline(RATE, metering="ships").whole(scene)
    tracker = PassageTracker(manifest, PassageRules())
    reports = [(report, window.end_s) for window in windows for report in tracker.push(window)]
    announced_s = {report.offset_s: at_s for report, at_s in reports if report.state == "start"}
    passages = [report for report, _ in reports if report.state == "end"] + tracker.close("stop")

    def ships_in(passage: Passage) -> list[int]:
        return [s for s in starts_s if passage.offset_s < s + SHIP_S and s < passage.offset_s + passage.duration_s]

    def fate(ship: Recording, start_s: int) -> _Fate:
        own = [passage for passage in passages if start_s in ships_in(passage)]
        if any(len(ships_in(passage)) > 1 for passage in own):
            return _Fate("merged")
        if len(own) != 1:
            return _Fate("split" if own else "missed")
        (passage,) = own
        delay_s = announced_s[passage.offset_s] - start_s - AUDIBLE_AFTER_S
        if ship.label == VESSEL:
            return _Fate("found", delay_s)
        during = [w for w in windows if 0 <= w.offset_s - passage.offset_s < passage.duration_s]
        right = [likeliest_type(w.probabilities, manifest) == ship.label for w in during if w.label != BACKGROUND]
        type_right = likeliest_type(passage.probabilities, manifest) == ship.label
        return _Fate("found", delay_s, type_right, statistics.mean(right))

    return _Played(len(scene) / RATE, list(map(fate, ships, starts_s)), sum(not ships_in(p) for p in passages))

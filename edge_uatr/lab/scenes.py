"""Scoring passages on simulated scenes: recorded ships, faded in and out over recorded sea."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct

from edge_uatr.classifier import Classifier
from edge_uatr.core.manifest import BACKGROUND, VESSEL, Score
from edge_uatr.core.passages import Passage, PassageRules, PassageTracker, passages_in
from edge_uatr.core.verdict import likeliest_type
from edge_uatr.lab.conditions import Sea, excerpt
from edge_uatr.lab.dataset import Recording
from edge_uatr.lab.listening import Heard, score
from edge_uatr.lab.simulate import FAINTEST_DB, RATE, looped, passing, unit

SHIP_S, QUIET_S, LOUDEST_DB = 180, 90, 15.0
AUDIBLE_AFTER_S = SHIP_S / 3 * -FAINTEST_DB / (LOUDEST_DB - FAINTEST_DB)
"""When a passing ship has as much power as the sea."""


class PassageScores(Struct):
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


@dataclass
class Scenes:
    """Add each model's own recordings, then ask for the scores."""

    rules: PassageRules = field(default_factory=PassageRules)
    fates: list[str] = field(default_factory=list)
    types_right: list[bool] = field(default_factory=list)
    windows_right: list[float] = field(default_factory=list)
    delays_s: list[float] = field(default_factory=list)
    scene_s: float = 0.0
    background_s: float = 0.0
    false_in_scenes: int = 0
    false_in_background: int = 0

    def add(self, classifier: Classifier, heard: Sequence[Heard], sea: Sea) -> None:
        for each in (h for h in heard if h.recording.label == BACKGROUND):
            self.background_s += each.recording.duration_s
            self.false_in_background += len(passages_in(each.windows, classifier.manifest, self.rules))
        ships = [h.recording for h in heard if h.recording.label != BACKGROUND and h.windows]
        # Two to a scene, so that ships can be merged as well as split.
        for first in range(0, len(ships), 2):
            self._play(classifier, ships[first : first + 2], sea)

    def scores(self) -> PassageScores:
        delays_s = self.delays_s
        return PassageScores(
            round(self.scene_s / 3600, 2),
            score([fate == "found" for fate in self.fates]),
            self.fates.count("missed"),
            self.fates.count("split"),
            self.fates.count("merged"),
            self.false_in_scenes,
            score(self.types_right),
            round(statistics.mean(self.windows_right), 3) if self.windows_right else None,
            (round(statistics.median(delays_s), 1), round(max(delays_s), 1)) if delays_s else None,
            round(self.background_s / 3600, 2),
            self.false_in_background,
        )

    def _play(self, classifier: Classifier, ships: Sequence[Recording], sea: Sea) -> None:
        starts_s = [QUIET_S + index * (SHIP_S + QUIET_S) for index in range(len(ships))]
        scene = sea(starts_s[-1] + SHIP_S + QUIET_S)
        for ship, start_s in zip(ships, starts_s, strict=True):
            scene[start_s * RATE : (start_s + SHIP_S) * RATE] += passing(
                unit(looped(excerpt(ship), SHIP_S)), LOUDEST_DB
            )
        self.scene_s += len(scene) / RATE
        # At the level of a DeepShip recording, for models that depend on gain.
        windows = classifier.pipeline(RATE, metering="ships").push(scene * np.float32(0.0007))
        tracker = PassageTracker(classifier.manifest, self.rules)
        reports = [(report, window.end_s) for window in windows for report in tracker.push(window)]
        announced_s = {report.offset_s: at_s for report, at_s in reports if report.state == "start"}
        passages = [report for report, _ in reports if report.state == "end"] + tracker.close("stop")

        def ships_in(passage: Passage) -> list[int]:
            return [s for s in starts_s if passage.offset_s < s + SHIP_S and s < passage.offset_s + passage.duration_s]

        self.false_in_scenes += sum(not ships_in(passage) for passage in passages)
        for ship, start_s in zip(ships, starts_s, strict=True):
            own = [passage for passage in passages if start_s in ships_in(passage)]
            merged = any(len(ships_in(passage)) > 1 for passage in own)
            self.fates.append("merged" if merged else ("missed", "found", "split")[min(2, len(own))])
            if self.fates[-1] != "found":
                continue
            (passage,) = own
            self.delays_s.append(announced_s[passage.offset_s] - start_s - AUDIBLE_AFTER_S)
            if ship.label != VESSEL:
                during = [
                    w
                    for w in windows
                    if 0 <= w.offset_s - passage.offset_s < passage.duration_s and w.label != BACKGROUND
                ]
                manifest = classifier.manifest
                self.types_right.append(likeliest_type(passage.probabilities, manifest) == ship.label)
                self.windows_right.append(
                    statistics.mean(likeliest_type(w.probabilities, manifest) == ship.label for w in during)
                )

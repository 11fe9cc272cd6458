"""Scoring the passages that a detector finds in simulated hours, against the ships that are known to be there."""

import statistics
from collections import Counter
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from edge_uatr.common import parallel
from edge_uatr.core.levels import decibels
from edge_uatr.core.manifest import VESSEL, Score
from edge_uatr.core.passages.tracker import PassageTracker
from edge_uatr.core.verdict import Window
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.scenes import baselines, water
from edge_uatr.evaluation.scenes.baselines import Detection
from edge_uatr.evaluation.scenes.plan import SITES, Scene, Site, scene_planners
from edge_uatr.evaluation.scores import score
from edge_uatr.model.classifier import Classifier

SETTLING_S = 1800
"""False passages are not counted in this first part of a scene, while a detector learns the site's quiet."""
CLEAR_DB = 10.0
"""Only clear ships are scored. A clear ship peaks at least this far above the sea."""
PROMINENT_DB = 6.0
"""At a clear ship's peak, the total level is also this far above the troughs before and after the peak."""
RISEN_DB = 6.0
"""A detector's delay is counted from when the level has risen this far above the sea or the last trough."""
ABOVE_SEA_DB = 0.0
"""A detection in which no ship peaks is not false if a ship's median level in it is this far above the sea."""
PROMPT_S = 30
"""A passage has started promptly if its delay is at most this."""
TRUTH_STEP_S = 3
"""A scene's true levels are computed at steps of this many seconds."""


class PassageScores(Struct):
    """How well one detector's passages match the clear ships.

    A clear ship peaks 10 dB above the sea, and 6 dB above the troughs in the level before and after its peak.
    """

    exactly_one: Score
    """This counts the clear ships, other than small boats, that got exactly one passage of their own."""
    by_site: dict[Site, Score]
    """This divides `exactly_one` by the kind of site."""
    recorded_boats: Score
    """This counts the recorded small boats that got exactly one passage. They are not in `exactly_one`."""
    made_up_boats: Score
    """This counts the simulated outboards that got exactly one passage. They are not in `exactly_one`."""
    missed: int
    """This many clear ships and boats got no passage."""
    split: int
    """This many clear ships and boats got more than one passage."""
    merged: int
    """This many clear ships and boats shared a passage with another."""
    false_passages: int
    """In this many passages, no ship peaked or was mostly above the sea. Each scene's first half hour is ignored."""
    false_in_24_hours: float | None
    started_promptly: Score
    """Among ships with one passage, this counts those whose `start` came within 30 s of the level rising 6 dB."""
    median_start_delay_s: float | None
    type_right: Score
    """Among ships of known type with one passage, this counts those whose likeliest type was right."""
    named_right: Score
    """Among ships of known type whose one passage named a type, this counts those that were named rightly."""


class SceneScores(Struct):
    """The scores of the node's passage tracker (`ours`) and of two simple detectors, in the same simulated hours."""

    hours: float
    ours: PassageScores
    model_alone: PassageScores
    energy_alone: PassageScores


class Fate(NamedTuple):
    """How a detector did on one clear ship. The last three fields are set only if `name` is "found"."""

    name: Literal["found", "missed", "split", "merged"]
    site: Site
    recording: Recording | None
    """The ship was made from this recording. None stands for a made-up boat."""
    delay_s: float | None = None
    type_right: bool | None = None
    named_right: bool | None = None


class SceneResult(NamedTuple):
    """One detector's results in one scene."""

    duration_s: float
    fates: list[Fate]
    false_passages: int


class Truth:
    """Judges detections against the levels that a scene was planned to have, ignoring the random fading."""

    def __init__(self, scene: Scene) -> None:
        self._site, self._recordings, self._duration_s = scene.site, scene.recordings, scene.duration_s
        self._times_s = times_s = np.arange(0, scene.duration_s, TRUTH_STEP_S, dtype=float)
        sea = np.sum([water.power_of(source, scene.sensor, times_s) for source, _ in scene.ambient], axis=0)
        ships = np.array([water.power_of(s, scene.sensor, times_s) for s, _ in scene.ships]).reshape(-1, len(times_s))
        self._ships_db, total_db, sea_db = decibels(ships / sea), decibels(sea + ships.sum(axis=0)), decibels(sea)
        self._peaks = peaks = ships.argmax(axis=1).tolist()
        self.risen_s: dict[int, float] = {}
        """This maps the index of each clear ship to the time at which the level had risen by `RISEN_DB`."""
        for ship, (before, peak, after) in enumerate(zip([0, *peaks], peaks, [*peaks[1:], None], strict=False)):
            trough = before + int(total_db[before : max(before, peak) + 1].argmin())
            highest_trough_db = max(total_db[trough], total_db[peak:after].min(initial=total_db[peak]))
            if self._ships_db[ship, peak] >= CLEAR_DB and total_db[peak] >= highest_trough_db + PROMINENT_DB:
                low = total_db[trough:peak] < np.maximum(sea_db[trough:peak], total_db[trough]) + RISEN_DB
                self.risen_s[ship] = float(times_s[trough + np.flatnonzero(low).max(initial=0)])

    def judge(self, detections: Sequence[Detection]) -> SceneResult:
        ships_heard = [self._ships_in(detection) for detection in detections]
        fates = []
        for ship, risen_s in self.risen_s.items():
            recording = self._recordings[ship]
            own = [(d, ships) for d, ships in zip(detections, ships_heard, strict=True) if ship in ships]
            if any(len(ships & self.risen_s.keys()) > 1 for _, ships in own):
                fates.append(Fate("merged", self._site, recording))
            elif len(own) != 1:
                fates.append(Fate("split" if own else "missed", self._site, recording))
            else:
                found, label = own[0][0], recording.label if recording else VESSEL
                types = found.type_probabilities if label != VESSEL else None
                is_right = max(types, key=types.__getitem__) == label if types else None
                named_right = None if VESSEL in (label, found.label) else found.label == label
                fates.append(Fate("found", self._site, recording, found.announced_s - risen_s, is_right, named_right))
        shipless = [d for d, ships in zip(detections, ships_heard, strict=True) if not ships]
        return SceneResult(self._duration_s, fates, sum(1 for d in shipless if d.announced_s > SETTLING_S))

    def _ships_in(self, detection: Detection) -> set[int]:
        """Return the indices of the ships that peak during a detection.

        If none does, return the loudest ship, provided that it is above the sea for most of the detection.
        """
        span = slice(max(0, int(detection.start_s // TRUTH_STEP_S)), int(detection.end_s // TRUTH_STEP_S) + 1)
        if peaking := {ship for ship, peak in enumerate(self._peaks) if span.start <= peak < span.stop}:
            return peaking
        levels_db = np.median(self._ships_db[:, span], axis=1)
        return {int(levels_db.argmax())} if levels_db.max(initial=-np.inf) >= ABOVE_SEA_DB else set()


class PassageTrial:
    """Plays simulated scenes to one model, or to the model of each fold in turn, and pools the results."""

    def __init__(self, seed: int, small_boats: Container[Recording] = ()) -> None:
        self._seed, self._small_boats, self._rounds = seed, small_boats, 0
        self._results: list[tuple[SceneResult, SceneResult, SceneResult]] = []

    def add(self, classifier: Classifier, recordings: Sequence[Recording], hours: float) -> None:
        """Make `hours` of scenes from these recordings, play them to the model, and keep each detector's results."""
        self._rounds += 1
        planners = scene_planners(recordings, hours, (self._seed, self._rounds))

        def play(number: int) -> tuple[SceneResult, SceneResult, SceneResult]:
            scene = planners[number]()
            pipeline, truth = classifier.pipeline(water.RATE, metered=True), Truth(scene)
            windows = [window for block in scene.blocks() for window in pipeline.push(block)]
            heard = [window for window in windows if not window.fault]
            return (
                truth.judge(our_passages(classifier.tracker(), windows)),
                truth.judge(baselines.by_model_alone(heard, classifier.manifest)),
                truth.judge(baselines.by_energy(heard)),
            )

        self._results += parallel.mapped(play, range(len(planners)))

    def scores(self) -> SceneScores | None:
        if not self._results:
            return None
        hours = sum(ours.duration_s for ours, _, _ in self._results) / 3600
        by_detector = zip(*self._results, strict=True)
        return SceneScores(round(hours, 1), *(pooled(played, self._small_boats) for played in by_detector))


def our_passages(tracker: PassageTracker, windows: Sequence[Window]) -> list[Detection]:
    """Run the node's tracker over the windows, and return its passages except those that ended as `ambient`."""
    reports = [(report, window.end_s) for window in windows for report in tracker.push(window)]
    announced_s = [at_s for report, at_s in reports if report.state == "start"]
    ends = [report for report, _ in reports if report.state == "end"] + tracker.close("stop")
    return [
        Detection(end.offset_s, end.offset_s + end.duration_s, at_s, end.probabilities, end.label)
        for end, at_s in zip(ends, announced_s, strict=True)
        if end.ending != "ambient"
    ]


def pooled(played: Sequence[SceneResult], small_boats: Container[Recording]) -> PassageScores:
    """Add up one detector's results over all of the scenes."""
    fates = [fate for scene in played for fate in scene.fates]
    counts, false_passages = Counter(fate.name for fate in fates), sum(scene.false_passages for scene in played)
    delays_s = [fate.delay_s for fate in fates if fate.delay_s is not None]
    settled_s = sum(max(0, scene.duration_s - SETTLING_S) for scene in played)
    ships = [fate for fate in fates if fate.recording and fate.recording not in small_boats]
    return PassageScores(
        exactly_one=score([fate.name == "found" for fate in ships]),
        by_site={site: score([fate.name == "found" for fate in ships if fate.site == site]) for site in SITES},
        recorded_boats=score([fate.name == "found" for fate in fates if fate.recording in small_boats]),
        made_up_boats=score([fate.name == "found" for fate in fates if not fate.recording]),
        missed=counts["missed"],
        split=counts["split"],
        merged=counts["merged"],
        false_passages=false_passages,
        false_in_24_hours=round(false_passages * 86_400 / settled_s, 2) if settled_s else None,
        started_promptly=score([delay_s <= PROMPT_S for delay_s in delays_s]),
        median_start_delay_s=round(statistics.median(delays_s), 1) if delays_s else None,
        type_right=score([fate.type_right for fate in fates if fate.type_right is not None]),
        named_right=score([fate.named_right for fate in fates if fate.named_right is not None]),
    )

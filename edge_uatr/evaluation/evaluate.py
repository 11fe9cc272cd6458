"""Scoring a model file on labelled recordings, through the same pipeline as on a node."""

import logging
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from edge_uatr.common import parallel
from edge_uatr.common.defaults import SCENE_HOURS
from edge_uatr.common.errors import UatrError
from edge_uatr.core.manifest import BACKGROUND, VESSEL, Score, label_name
from edge_uatr.core.verdict import Window
from edge_uatr.data.answers import Answers, is_ship, listen
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.conditions import CONDITIONS
from edge_uatr.evaluation.metrics import Metrics, Reliability, metrics, reliability
from edge_uatr.evaluation.scenes.scoring import PassageTrial, SceneScores
from edge_uatr.evaluation.scenes.sounds import Seas, excerpt
from edge_uatr.evaluation.scenes.water import RATE
from edge_uatr.evaluation.scores import TrainingSet, headline_scores
from edge_uatr.model.classifier import Classifier

Subset = Literal["all", "left-out", "validation", "test"]

log = logging.getLogger(__name__)


class ConditionScores(Struct):
    """The scores under one changed condition."""

    recordings: dict[str, Score]
    windows: Metrics


class Evaluation(Struct):
    """All that `evaluate` finds out about one model."""

    model: str
    recordings: int
    minutes: float
    trained_on: list[str]
    """These are the names of the scored recordings whose audio, or whose vessel, the model was trained on."""
    calibrated_on: int
    """The model's confidence, and its threshold for naming a type, were fitted on this many of the recordings."""
    scores: dict[str, Score]
    per_window: Metrics
    per_recording: Metrics
    calibration: Reliability | None
    conditions: dict[str, ConditionScores | None]
    """Each condition is scored on the first two minutes of each recording. It is None if the model refuses such audio.
    """
    passages: SceneScores | None

    @property
    def caveats(self) -> Iterator[str]:
        if self.trained_on:
            yield (
                f"{self.model} was trained on {len(self.trained_on)} of these {self.recordings} recordings, or on "
                "their vessels, so its scores say little about new audio."
            )
        if self.calibrated_on:
            yield (
                f"{self.model} was calibrated on {self.calibrated_on} of these recordings, which flatters it. "
                "`model info` shows scores that are free of this bias."
            )


def select(classifiers: Sequence[Classifier], recordings: Sequence[Recording], subset: Subset) -> list[Recording]:
    """Return the recordings that are in `subset` for every one of the models. Raise `UatrError` if there are none.

    A recording's part comes from the split saved in the model or, if it is not listed there, from the data set.
    """
    chosen = list(recordings)
    for classifier in classifiers:
        manifest = classifier.manifest
        parts = {entry.fingerprint: entry.part for entry in manifest.provenance.split}
        if subset == "left-out":
            chosen = left_out([classifier], chosen)
        elif subset != "all":
            chosen = [r for r in chosen if parts.get(r.fingerprint, r.part) == subset]
        if not chosen:
            why = "was trained on all of" if subset == "left-out" else f'has in its "{subset}" split none of'
            raise UatrError(
                f"{classifier.model.id} {why} the recordings in question. Give other data, or leave it out."
            )
    return chosen


def left_out(classifiers: Sequence[Classifier], recordings: Sequence[Recording]) -> list[Recording]:
    """Return the recordings whose audio and whose vessel none of the models was trained on."""
    learned = [TrainingSet(classifier.manifest) for classifier in classifiers]
    return [recording for recording in recordings if not any(recording in each for each in learned)]


def evaluate(
    trials: Sequence[tuple[Classifier, Sequence[Recording]]],
    quick: bool = False,
    answers: dict[str, list[Answers]] | None = None,
    scene_hours: float = SCENE_HOURS,
    seed: int = 0,
    small_boats: Container[Recording] = (),
) -> Evaluation:
    """Score each model in `trials` on its own recordings, and pool the results. Cross-validation gives one per fold.

    `quick` skips the changed conditions and the passages. If `answers` is given, it is filled with the answers under
    each condition. The passages of the recordings in `small_boats` are scored separately.
    """
    heard: list[Answers] = []
    altered = {} if answers is None else answers
    altered |= {} if quick else {name: [] for name in CONDITIONS}
    trained_on, calibrated_on, passages = [], 0, PassageTrial(seed, small_boats)
    for classifier, given in trials:
        recordings = _with_the_models_spelling(classifier, given)
        own, seas = list(_classify_unchanged(classifier, recordings)), Seas(recordings)
        heard += own
        learned = TrainingSet(classifier.manifest)
        trained_on += [each.recording.name for each in own if each.recording in learned]
        fitted = {entry.fingerprint for entry in classifier.manifest.provenance.split if entry.part == "validation"}
        calibrated_on += sum(each.recording.fingerprint in fitted for each in own)
        if quick:
            continue
        for name, each in _classify_under_conditions(classifier, [each.recording for each in own], seas):
            altered[name].append(each)
        if classifier.manifest.background and classifier.manifest.min_sample_rate <= RATE:
            passages.add(classifier, [each.recording for each in own], scene_hours / len(trials))
    if not heard:
        raise UatrError("none of the recordings could be scored.")
    return Evaluation(
        model=" + ".join(dict.fromkeys(classifier.model.id for classifier, _ in trials)),
        recordings=len(heard),
        minutes=round(sum(each.recording.duration_s for each in heard) / 60, 1),
        trained_on=trained_on,
        calibrated_on=calibrated_on,
        scores=headline_scores(heard),
        per_window=metrics(heard, per_window=True),
        per_recording=metrics(heard, per_window=False),
        calibration=reliability(heard),
        conditions={
            name: ConditionScores(headline_scores(each), metrics(each, per_window=True)) if each else None
            for name, each in altered.items()
        },
        passages=passages.scores(),
    )


def _with_the_models_spelling(classifier: Classifier, recordings: Sequence[Recording]) -> list[Recording]:
    """Return the recordings with their labels spelled as the model spells them. Warn of labels that it lacks."""
    background = classifier.manifest.background
    spelling = {label_name(label): BACKGROUND if label == background else label for label in classifier.labels}
    recordings = [replace(r, label=spelling.get(r.label, r.label)) for r in recordings]
    if unknown := sorted({r.label for r in recordings if is_ship(r.label)} - {*classifier.labels, VESSEL}):
        log.warning(
            "%s has no label %s, so it can only get those recordings wrong.", classifier.model.id, ", ".join(unknown)
        )
    return recordings


def _classify_unchanged(classifier: Classifier, recordings: Sequence[Recording]) -> Iterator[Answers]:
    answers = parallel.mapped(lambda recording: listen(classifier, recording).windows, recordings)
    for recording, windows in zip(recordings, answers, strict=True):
        if windows:
            yield Answers(recording, classifier.manifest, windows)
        else:
            log.warning("%s is too short, or holds only faults: it is not scored.", recording.name)


def _classify_under_conditions(
    classifier: Classifier, recordings: Sequence[Recording], seas: Seas
) -> Iterator[tuple[str, Answers]]:
    def hear(recording: Recording) -> dict[str, list[Window]]:
        samples, sea = excerpt(recording), seas.behind(recording)
        changed = ((name, *condition(samples, sea)) for name, condition in CONDITIONS.items())
        return {
            name: listen(classifier, recording, ([audio], rate)).windows
            for name, audio, rate in changed
            if rate >= classifier.manifest.min_sample_rate
        }

    for recording, answers in zip(recordings, parallel.mapped(hear, recordings), strict=True):
        for name, windows in answers.items():
            yield name, Answers(recording, classifier.manifest, windows)

"""Scoring a model file through the node's own pipeline."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from msgspec import Struct

from edge_uatr.classifier import Classifier
from edge_uatr.core.manifest import BACKGROUND, VESSEL, Score
from edge_uatr.errors import UatrError
from edge_uatr.lab.conditions import CONDITIONS, excerpt, sea_from
from edge_uatr.lab.dataset import Recording, label_name
from edge_uatr.lab.listening import Heard, headline_scores, is_ship, listen, was_trained_on
from edge_uatr.lab.metrics import Calibration, Metrics, calibration, metrics
from edge_uatr.lab.scenes import PassageScores, Scenes

Subset = Literal["all", "left-out", "validation", "test"]

log = logging.getLogger(__name__)


class Scores(Struct):
    recordings: dict[str, Score]
    windows: Metrics


class Evaluation(Struct):
    model: str
    recordings: int
    minutes: float
    trained_on: list[str]
    """The recordings that the model was trained on, or whose vessel it was."""
    scores: dict[str, Score]
    per_window: Metrics
    per_recording: Metrics
    calibration: Calibration | None
    conditions: dict[str, Scores | None]
    """On the first two minutes of each recording. None where the model refuses such audio."""
    passages: PassageScores | None

    @property
    def caveat(self) -> str | None:
        if not self.trained_on:
            return None
        return (
            f"{self.model} was trained on {len(self.trained_on)} of these {self.recordings} recordings, or on their "
            "vessels, so its scores say little about new audio."
        )


def select(classifiers: Sequence[Classifier], recordings: Sequence[Recording], subset: Subset) -> list[Recording]:
    """The recordings that are in this part of every model's saved split or, failing that, of the data's own."""
    chosen = list(recordings)
    for manifest in (classifier.manifest for classifier in classifiers):
        parts = {entry.fingerprint: entry.part for entry in manifest.provenance.split}
        if subset == "left-out":
            chosen = [r for r in chosen if not was_trained_on(manifest, r)]
        elif subset != "all":
            chosen = [r for r in chosen if parts.get(r.fingerprint, r.part) == subset]
    if not chosen:
        names = " and ".join(classifier.model.id for classifier in classifiers)
        raise UatrError(f'no recording is in the "{subset}" split of {names}. Try other data, or one model at a time.')
    return chosen


def evaluate(
    trials: Sequence[tuple[Classifier, Sequence[Recording]]],
    quick: bool = False,
    answers: dict[str, list[Heard]] | None = None,
) -> Evaluation:
    """Pool the answers of one model, or of each fold's, for its recordings.

    `quick` skips conditions and passages. `answers` is filled with what was heard under each condition.
    """
    heard: list[Heard] = []
    altered = {} if answers is None else answers
    altered |= {} if quick else {name: [] for name in CONDITIONS}
    scenes = Scenes()
    for classifier, recordings in trials:
        spelling = {
            label_name(label): BACKGROUND if label == classifier.manifest.background else label
            for label in classifier.labels
        }
        recordings = [replace(r, label=spelling.get(r.label, r.label)) for r in recordings]
        if unknown := {r.label for r in recordings if is_ship(r.label)} - {*classifier.labels, VESSEL}:
            log.warning(
                "%s has no label %s, so it can only get those wrong.", classifier.model.id, ", ".join(sorted(unknown))
            )
        own = [listen(classifier, recording) for recording in recordings]
        for each in (each for each in own if not each.windows):
            log.warning("%s is too short, or holds only faults: it is not scored.", each.recording.name)
        own = [each for each in own if each.windows]
        heard += own
        if quick:
            continue
        sea = sea_from(recordings, np.random.default_rng(0))
        for each in own:
            samples = excerpt(each.recording)
            for name, condition in CONDITIONS.items():
                changed, rate = condition(samples, sea)
                if rate >= classifier.manifest.min_sample_rate:
                    altered[name].append(listen(classifier, each.recording, ([changed], rate)))
        if classifier.manifest.background:
            scenes.add(classifier, own, sea)
    if not heard:
        raise UatrError("none of the recordings could be scored.")
    return Evaluation(
        model=" + ".join(dict.fromkeys(classifier.model.id for classifier, _ in trials)),
        recordings=len(heard),
        minutes=round(sum(each.recording.duration_s for each in heard) / 60, 1),
        trained_on=[each.recording.name for each in heard if each.was_trained_on],
        scores=headline_scores(heard),
        per_window=metrics(heard, per_window=True),
        per_recording=metrics(heard, per_window=False),
        calibration=calibration(heard),
        conditions={
            name: Scores(headline_scores(each), metrics(each, per_window=True)) if each else None
            for name, each in altered.items()
        },
        passages=scenes.scores() if scenes.scene_s or scenes.background_s else None,
    )

"""Turns trained networks into a model file, by adding a calibration, the types that it may name, and its scores.

All three come from recordings that a network never saw. This step trains nothing, so it can be repeated on a finished
network.
"""

import logging
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx

from edge_uatr.common import parallel
from edge_uatr.core import proof
from edge_uatr.core.manifest import MAX_WATERS, VESSEL, Calibration, Manifest, Waters
from edge_uatr.core.verdict import Window
from edge_uatr.data.answers import Answers, listen
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.calibrate import calibrate
from edge_uatr.evaluation.ordinary import heard_elsewhere
from edge_uatr.evaluation.scenes.sounds import Seas, excerpt
from edge_uatr.evaluation.scenes.water import RATE
from edge_uatr.evaluation.scores import TrainingSet, headline_scores
from edge_uatr.model import modelfile
from edge_uatr.model.classifier import Classifier
from edge_uatr.model.packaging import seal

REPLAYS = 600
"""Left-out ships are replayed through simulated hydrophones and seas about this many times in all."""
MOST_REPLAYS_OF_ONE_SHIP = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exported:
    """A quantized network, with the split that it was trained on."""

    graph: onnx.ModelProto
    manifest: Manifest
    recordings: list[Recording]

    def part(self, name: str) -> list[Recording]:
        return [recording for recording in self.recordings if recording.part == name]

    def content(self, **changes: Any) -> bytes:
        """Return the model file's bytes, after some `changes` to the manifest."""
        return seal(self.graph, replace(self.manifest, **changes))

    def classifier(self, **changes: Any) -> Classifier:
        return Classifier(modelfile.parse(self.content(**changes), self.manifest.name))

    def listen(self, recordings: Sequence[Recording], **changes: Any) -> list[Answers]:
        classifier = self.classifier(**changes)
        return [listen(classifier, recording) for recording in recordings]


class Finished(NamedTuple):
    """The finished model file, with the files of its folds and its answers for left-out recordings."""

    content: bytes
    folds: list[bytes]
    """Each fold's model file, calibrated on the other folds alone."""
    left_out: list[Answers]
    """The answers for recordings that neither the weights nor the calibration were fitted to."""


class _LeftOutGroup(NamedTuple):
    """Some left-out recordings, with the uncalibrated answers of the network that never saw them."""

    network: Exported
    as_recorded: list[Answers]
    elsewhere: list[Answers]
    """The answers for the typed ships when replayed through simulated hydrophones and seas."""


def finish(final: Exported, folds: Sequence[Exported], parent: Manifest | None = None, effort: int = 1) -> Finished:
    """Calibrate the final network, choose the types that it may name, and score it.

    The left-out recordings are the validation parts of the `folds` or, without folds, that of the final network.
    `parent` is the manifest of the model that was fine-tuned, if any. The ships are replayed `effort` times as often
    as usual, which takes that much longer and leaves less of the thresholds to chance.
    """
    # The parent's waters are kept only if the front end is unchanged. Through another equaliser they would not sound as
    # they did.
    inherited = (parent.waters or ()) if parent and parent.front_end == final.manifest.front_end else ()
    least = parent.calibration if parent and inherited else Calibration()

    def calibrated_on(groups: Sequence[_LeftOutGroup]) -> Calibration:
        as_recorded = [heard for group in groups for heard in group.as_recorded]
        return calibrate(as_recorded, [heard for group in groups for heard in group.elsewhere], least)

    groups = _left_out_groups(final, folds, effort)
    calibration = calibrated_on(groups)
    # Each group is judged with a calibration from the others, so that no vessel helps to choose its own threshold.
    crossed = [calibrated_on([other for other in groups if other is not group]) for group in groups]
    trials = [
        (group.network, [heard.recording for heard in group.as_recorded], each)
        for group, each in zip(groups, crossed, strict=True)
    ] + [(final, final.part("test"), calibration)]

    def answers(proven: Sequence[Waters] | None) -> list[Answers]:
        found = []
        for network, recordings, each in trials:
            waters = network.manifest.waters if proven is None else _naming_only(network.manifest, proven)
            found += network.listen(recordings, calibration=each, waters=waters)
        return found

    known = TrainingSet(parent) if parent else ()
    waters = final.manifest.waters or ()
    # Teachers know the data's types from many more ships than the data holds. A model that had no teachers, or was
    # fine-tuned, has to prove each type.
    if parent or not final.manifest.provenance.teachers:
        unheard = [heard for heard in answers(None) if heard.recording not in known]
        waters = tuple(with_proven_types(site, unheard) for site in waters)
    left_out = answers(waters)
    left_out = [heard for heard in left_out if heard.recording.part == "test"] or left_out
    if not (scored := [heard for heard in left_out if heard.recording not in known]):
        log.warning("No recording could be left out, so the model has no scores.")
    named = tuple(site for site in (*waters, *inherited) if site.types)[:MAX_WATERS]
    return Finished(
        final.content(calibration=calibration, waters=named, scores=headline_scores(scored)),
        [
            fold.content(calibration=each, waters=_naming_only(fold.manifest, waters))
            for fold, each in zip(folds, crossed, strict=False)
        ],
        left_out,
    )


def with_proven_types(waters: Waters, left_out: Sequence[Answers]) -> Waters:
    """Keep only the types that the site's left-out vessels prove, and log how each type stands."""
    tallies = proof.tallies(
        proof.Naming(heard.recording.identity, heard.recording.label, heard.label)
        for heard in left_out
        if heard.recording.site == waters.site and heard.recording.label in set(heard.manifest.types) - {VESSEL}
    )
    proven = []
    for label in waters.types:
        tally, where = tallies.get(label, proof.Tally()), waters.site and f" at {waters.site}"
        if tally.standing == "proven":
            proven.append(label)
            log.info('"%s" will be named%s. It is %s.', label, where, tally.in_words())
        else:
            log.info('"%s" will be called "vessel"%s. On left-out vessels it is %s.', label, where, tally.in_words())
    return replace(waters, types=tuple(proven))


def _naming_only(manifest: Manifest, proven: Sequence[Waters]) -> tuple[Waters, ...]:
    """Return a network's waters, without the types that the finished model withholds."""
    allowed = {(site.site, label) for site in proven for label in site.types}
    return tuple(
        replace(site, types=tuple(label for label in site.types if (site.site, label) in allowed))
        for site in manifest.waters or ()
    )


def _left_out_groups(final: Exported, folds: Sequence[Exported], effort: int) -> list[_LeftOutGroup]:
    """Make one group of left-out recordings for each fold.

    Without folds, the validation part is halved by vessel, so that each half can be judged with a calibration from the
    other.
    """
    parts = [(fold, fold.part("validation")) for fold in folds]
    if not folds:
        left_out = final.part("validation")
        vessels = list(dict.fromkeys(r.identity for r in sorted(left_out, key=lambda r: r.label)))
        parts = [(final, [r for r in left_out if r.identity in half]) for half in ({*vessels[::2]}, {*vessels[1::2]})]
    types = set(final.manifest.types) - {VESSEL}
    ship_count = sum(r.label in types for _, recordings in parts for r in recordings)
    replays = effort * min(MOST_REPLAYS_OF_ONE_SHIP, max(1, REPLAYS // max(1, ship_count)))
    return [
        _LeftOutGroup(
            network,
            network.listen(recordings),
            _heard_elsewhere(
                network.classifier(), [r for r in recordings if r.label in types], Seas(recordings), replays
            ),
        )
        for network, recordings in parts
    ]


def _heard_elsewhere(classifier: Classifier, ships: Sequence[Recording], seas: Seas, replays: int) -> list[Answers]:
    def hear(ship: Recording) -> list[list[Window]]:
        samples, sea, rng = excerpt(ship), seas.behind(ship), np.random.default_rng(int(ship.fingerprint, 16))
        return [listen(classifier, ship, ([heard_elsewhere(samples, sea, rng)], RATE)).windows for _ in range(replays)]

    if classifier.manifest.min_sample_rate > RATE:
        return []
    return [
        Answers(ship, classifier.manifest, windows)
        for ship, each in zip(ships, parallel.mapped(hear, ships), strict=True)
        for windows in each
    ]

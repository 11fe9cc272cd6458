"""A model's answers for labelled recordings, through the node's own pipeline."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from edge_uatr.classifier import Classifier
from edge_uatr.core import Samples
from edge_uatr.core.manifest import BACKGROUND, FAULT, VESSEL, Manifest, Score
from edge_uatr.core.verdict import Window, decide, likeliest_type
from edge_uatr.errors import UatrError
from edge_uatr.lab.dataset import Recording


@dataclass(frozen=True)
class Heard:
    recording: Recording
    manifest: Manifest
    windows: list[Window]
    """Without the faults."""

    @cached_property
    def probabilities(self) -> dict[str, float]:
        """The mean over the windows."""
        count = max(1, len(self.windows))
        return {label: sum(w.probabilities[label] for w in self.windows) / count for label in self.manifest.labels}

    @property
    def label(self) -> str:
        """What the node would say of the recording as a whole."""
        return decide(self.probabilities, self.manifest)[0] if self.windows else FAULT

    @property
    def likeliest_type(self) -> str:
        return likeliest_type(self.probabilities, self.manifest) if self.windows else FAULT

    @property
    def best_guess(self) -> str:
        return best_guess(self.label, self.likeliest_type)


class Learned:
    """`recording in Learned(manifest)`: the model was trained on this audio, or on this vessel."""

    def __init__(self, manifest: Manifest) -> None:
        entries = [entry for entry in manifest.provenance.split if entry.part == "train"]
        self._fingerprints = {entry.fingerprint for entry in entries}
        self._vessels = {entry.vessel for entry in entries if entry.vessel}

    def __contains__(self, recording: Recording) -> bool:
        return recording.fingerprint in self._fingerprints or recording.vessel in self._vessels


def listen(classifier: Classifier, recording: Recording, altered: tuple[Iterable[Samples], int] | None = None) -> Heard:
    """Classify a recording or, in its place, some `altered` blocks and their sample rate."""
    blocks, sample_rate = altered or (recording.blocks(), recording.sample_rate)
    try:
        pipeline = classifier.pipeline(sample_rate)
    except UatrError as error:
        raise UatrError(f"{recording.name}: {error}") from error
    windows = [window for block in blocks for window in pipeline.push(block)] + pipeline.finish(fill_short=True)
    return Heard(recording, classifier.manifest, [window for window in windows if not window.fault])


def is_ship(label: str) -> bool:
    return label not in (BACKGROUND, FAULT)


def best_guess(label: str, likeliest: str) -> str:
    """The label, with the likeliest type in place of `vessel`."""
    return likeliest if is_ship(label) else label


def score(outcomes: Sequence[bool]) -> Score:
    """The count of true outcomes, one per recording, with its 95 % Wilson interval."""
    count, total, z = sum(outcomes), len(outcomes), 1.96
    centre = (count + z**2 / 2) / (total + z**2)
    reach = z * math.sqrt(count * (total - count) / max(1, total) + z**2 / 4) / (total + z**2)
    return Score(count, total, (round(max(0, centre - reach), 3), round(centre + reach, 3)))


def headline_scores(heard: Sequence[Heard]) -> dict[str, Score]:
    """Scores by recording. One for which there are no recordings is left out."""
    ships = [h for h in heard if is_ship(h.recording.label)]
    typed = [h for h in ships if h.recording.label != VESSEL]
    outcomes = {
        "type_right": [h.likeliest_type == h.recording.label for h in typed],
        "type_named_wrongly": [is_ship(h.label) and h.label not in (VESSEL, h.recording.label) for h in typed],
        "vessels_heard": [is_ship(h.label) for h in ships],
        "false_alarms": [is_ship(h.label) for h in heard if not is_ship(h.recording.label)],
    }
    return {name: score(values) for name, values in outcomes.items() if values}

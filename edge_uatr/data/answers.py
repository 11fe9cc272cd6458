"""What a model answers for labelled recordings, when they are run through the same pipeline as on a node."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.manifest import BACKGROUND, FAULT, Manifest
from edge_uatr.core.verdict import Window, decide, likeliest_type
from edge_uatr.data.dataset import Recording
from edge_uatr.model.classifier import Classifier


@dataclass(frozen=True)
class Answers:
    """The windows that one model classified in one recording."""

    recording: Recording
    manifest: Manifest
    windows: list[Window]
    """Windows whose audio had a fault are left out."""

    @cached_property
    def probabilities(self) -> dict[str, float]:
        """Return each label's mean probability over the windows."""
        count = max(1, len(self.windows))
        return {label: sum(w.probabilities[label] for w in self.windows) / count for label in self.manifest.labels}

    @property
    def label(self) -> str:
        """Return the label that a node would give the whole recording, or `fault` if it has no windows."""
        ships = [window for window in self.windows if is_ship(window.label)]
        nameable = [t for t in self.manifest.types if sum(t in window.nameable for window in ships) > len(ships) / 2]
        return decide(self.probabilities, self.manifest, nameable, is_pooled=True)[0] if self.windows else FAULT

    @property
    def likeliest_type(self) -> str:
        return likeliest_type(self.probabilities, self.manifest) if self.windows else FAULT

    @property
    def best_guess(self) -> str:
        return best_guess(self.label, self.likeliest_type)


def listen(
    classifier: Classifier, recording: Recording, altered: tuple[Iterable[Samples], int] | None = None
) -> Answers:
    """Classify a recording. If `altered` gives other blocks and their sample rate, classify those instead."""
    blocks, sample_rate = altered or (recording.blocks(), recording.sample_rate)
    try:
        pipeline = classifier.pipeline(sample_rate)
    except UatrError as error:
        raise UatrError(f"{recording.name}: {error}") from error
    windows = [window for block in blocks for window in pipeline.push(block)] + pipeline.finish(fill_short=True)
    return Answers(recording, classifier.manifest, [window for window in windows if not window.fault])


def is_ship(label: str) -> bool:
    return label not in (BACKGROUND, FAULT)


def best_guess(label: str, likeliest: str) -> str:
    """Return the likeliest type if the label is any kind of ship, even `vessel`. Otherwise return the label."""
    return likeliest if is_ship(label) else label

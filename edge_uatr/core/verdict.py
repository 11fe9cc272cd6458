"""Turns a network's logits into calibrated probabilities, and decides which label they justify."""

import math
from collections.abc import Container, Mapping, Sequence

from msgspec import Struct

from edge_uatr.core import LogMel
from edge_uatr.core.levels import Second
from edge_uatr.core.manifest import BACKGROUND, FAULT, VESSEL, Manifest
from edge_uatr.core.quality import Fault


class Window(Struct, frozen=True):
    """The answer for one window of audio."""

    offset_s: float
    duration_s: float
    label: str
    """The label is a ship type, `vessel` (a ship whose type is not named), `background` or `fault`."""
    confidence: float
    probabilities: dict[str, float]
    """The probability of each of the model's labels. The probabilities sum to 1, and are all 0 for a fault."""
    fault: Fault | None = None
    clipped: bool = False
    repeated: bool = False
    """Whether the whole recording was shorter than a window, and was repeated to fill one."""
    seconds: Sequence[Second] = ()
    """The levels of the whole seconds that this window completes. Only a metered pipeline gives them."""
    decibels: LogMel | None = None
    """The window's spectrogram before the recorder's gain is removed. Only a metered pipeline gives it."""
    has_dropout: bool = False
    """Whether the input held one value for a thirtieth of the window. Only a metered pipeline checks for that."""
    nameable: tuple[str, ...] = ()
    """The types that the model may name in waters that sound like this window."""

    @property
    def is_ship(self) -> bool:
        return self.label not in (BACKGROUND, FAULT)

    @property
    def is_type_withheld(self) -> bool:
        """Whether the window is labelled `vessel` because the model names no types in waters like these."""
        return self.label == VESSEL and not self.nameable and VESSEL not in self.probabilities

    @property
    def end_s(self) -> float:
        return self.offset_s + self.duration_s


def probabilities_of(logits: Sequence[float], manifest: Manifest) -> dict[str, float]:
    """Return calibrated probabilities by label. "Is there a ship?" and "which type?" are calibrated separately."""
    calibration = manifest.calibration
    by_label = dict(zip(manifest.labels, logits, strict=True))
    ship = 1.0
    background = None if manifest.background is None else by_label.pop(manifest.background)
    top = max(by_label.values())
    if background is not None:
        log_odds = top + math.log(sum(math.exp(logit - top) for logit in by_label.values())) - background
        ship = 0.5 + 0.5 * math.tanh((calibration.presence_scale * log_odds + calibration.presence_bias) / 2)
    weights = {label: math.exp(calibration.type_logit(label, logit - top)) for label, logit in by_label.items()}
    share = ship / sum(weights.values())
    return {label: weights[label] * share if label in weights else 1 - ship for label in manifest.labels}


def ship_probability(probabilities: Mapping[str, float], manifest: Manifest) -> float:
    """Return the probability that there is a ship of any type."""
    return 1.0 if manifest.background is None else 1 - probabilities[manifest.background]


def likeliest_type(probabilities: Mapping[str, float], manifest: Manifest) -> str:
    return max(manifest.types, key=probabilities.__getitem__)


def decide(
    probabilities: Mapping[str, float], manifest: Manifest, nameable: Container[str], is_pooled: bool = False
) -> tuple[str, float]:
    """Return the label to report, and the probability that the label is right."""
    ship = ship_probability(probabilities, manifest)
    if ship <= 0.5:
        return BACKGROUND, 1 - ship
    likeliest = likeliest_type(probabilities, manifest)
    if likeliest not in nameable or probabilities[likeliest] < manifest.calibration.threshold(is_pooled):
        return VESSEL, ship
    return likeliest, probabilities[likeliest]

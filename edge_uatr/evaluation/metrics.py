"""Accuracy, F1, misses, false alarms and calibration, with bootstrap intervals over recordings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from edge_uatr.core import Floats
from edge_uatr.core.manifest import BACKGROUND, VESSEL
from edge_uatr.core.verdict import likeliest_type
from edge_uatr.data.answers import Answers, best_guess, is_ship

RESAMPLES = 1000
"""Each bootstrap interval comes from this many random draws of the recordings."""
CALIBRATION_BINS = 10
"""To measure calibration, confidences from 0 to 1 are sorted into this many equal bins."""


class Estimate(Struct):
    """A share, and its 95 % interval from drawing the recordings again with replacement."""

    value: float
    interval: tuple[float, float]
    recordings: int

    def __str__(self) -> str:
        low, high = self.interval
        return f"{100 * self.value:.1f} % ({100 * low:.1f}-{100 * high:.1f})"


class Metrics(Struct):
    """The scores of windows, or of whole recordings. A figure for which there are no recordings is None.

    Accuracy and F1 are over the recordings that have a type or are background, and take the likeliest
    type even where the node would say `vessel`, as the papers do.
    """

    count: int
    """This is the number of windows, or of recordings, that were scored."""
    accuracy: Estimate | None
    macro_f1: Estimate | None
    f1: dict[str, Estimate | None]
    confusion: dict[str, dict[str, int]]
    """The counts are keyed by the true label, and then by the model's answer."""
    type_accuracy: Estimate | None
    """Among ships of known type, this share had the right likeliest type, even if the answer was background."""
    said_vessel: Estimate | None
    """Among ships of known type, a node would call this share `vessel` and name no type."""
    said_wrong_type: Estimate | None
    """Among ships of known type, a node would name a wrong type for this share."""
    misses: Estimate | None
    """This share of all ships was not called a ship."""
    false_alarms: Estimate | None
    """This share of the background was called a ship."""


class Reliability(Struct):
    """How well the confidence that a node publishes matches the share of its answers that are right."""

    expected_error: float
    """This is the mean gap between a bin's confidence and its share right. Every recording has the same weight."""
    bins: list[tuple[float, float, float]]
    """Each bin holds its mean confidence, its share of right answers, and its share of all windows."""


class _Answer(NamedTuple):
    label: str
    likeliest_type: str


def metrics(heard: Sequence[Answers], per_window: bool) -> Metrics:
    """Score every window separately if `per_window` is true, and otherwise each recording as a whole."""
    truths = [h.recording.label for h in heard]
    answers = [
        [_Answer(w.label, likeliest_type(w.probabilities, h.manifest)) for w in h.windows]
        if per_window
        else [_Answer(h.label, h.likeliest_type)]
        for h in heard
    ]

    def share(among: Callable[[str], bool], test: Callable[[str, _Answer], bool]) -> Estimate | None:
        rows = [
            (sum(test(t, a) for a in each), len(each))
            for t, each in zip(truths, answers, strict=True)
            if among(t) and each
        ]
        return _bootstrap(np.array(rows, float), lambda sums: sums[:, 0] / sums[:, 1])

    def typed(truth: str) -> bool:
        return truth not in (VESSEL, BACKGROUND)

    unsure = set() if heard and VESSEL in heard[0].manifest.types else {VESSEL}
    classes = sorted(set(truths) - unsure)
    guesses = [[best_guess(*answer) for answer in each] for each in answers]
    names = [*classes, *sorted({guess for each in guesses for guess in each} - {*classes})]
    matrices = np.zeros((len(heard), len(names), len(names)))
    for matrix, truth, each in zip(matrices, truths, guesses, strict=True):
        if truth in classes:
            matrix[names.index(truth)] = [each.count(name) for name in names]
    matrices = matrices[matrices.any(axis=(1, 2))]

    def f1(sums: Floats, columns: slice) -> Floats:
        # A class that a resample happens to lack is left out of that resample's mean.
        actual, right = sums.sum(axis=2)[:, columns], np.einsum("rii->ri", sums)[:, columns]
        scores = 2 * right / np.maximum(1, actual + sums.sum(axis=1)[:, columns])
        with np.errstate(invalid="ignore"):
            return np.asarray(scores.sum(axis=1) / np.count_nonzero(actual, axis=1))

    def f1_of(index: int) -> Estimate | None:
        estimate = _bootstrap(matrices, lambda sums: f1(sums, slice(index, index + 1)))
        return estimate and Estimate(estimate.value, estimate.interval, truths.count(classes[index]))

    totals = matrices.sum(axis=0).astype(int).tolist()
    return Metrics(
        count=sum(map(len, answers)),
        accuracy=share(classes.__contains__, lambda truth, answer: best_guess(*answer) == truth),
        macro_f1=_bootstrap(matrices, lambda sums: f1(sums, slice(len(classes)))),
        f1={name: f1_of(index) for index, name in enumerate(classes)},
        confusion={truth: dict(zip(names, row, strict=True)) for truth, row in zip(classes, totals, strict=False)},
        type_accuracy=share(typed, lambda truth, answer: answer.likeliest_type == truth),
        said_vessel=share(typed, lambda _, answer: answer.label == VESSEL),
        said_wrong_type=share(
            typed, lambda truth, answer: is_ship(answer.label) and answer.label not in (VESSEL, truth)
        ),
        misses=share(is_ship, lambda _, answer: not is_ship(answer.label)),
        false_alarms=share(BACKGROUND.__eq__, lambda _, answer: is_ship(answer.label)),
    )


def reliability(heard: Sequence[Answers]) -> Reliability | None:
    """Measure how well each window's confidence predicts that its label is right.

    A window that names a type for a ship of unknown type cannot be judged, and is left out.
    """
    rows = [
        (w.confidence, w.label == truth or (w.label == VESSEL and is_ship(truth)), 1 / len(h.windows))
        for h in heard
        for w in h.windows
        if (truth := h.recording.label) != VESSEL or w.label in (VESSEL, BACKGROUND)
    ]
    if not rows:
        return None
    confidence, right, weights = np.array(rows).T
    index = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    sure, correct, mass = (np.bincount(index, weights * values) / weights.sum() for values in (confidence, right, 1))
    bins = [(round(s / m, 3), round(c / m, 3), round(m, 3)) for s, c, m in np.c_[sure, correct, mass].tolist() if m]
    return Reliability(round(float(np.abs(sure - correct).sum()), 3), bins)


def _bootstrap(rows: Floats, statistic: Callable[[Floats], Floats]) -> Estimate | None:
    """Return a statistic with its 95 % bootstrap interval, or None if there is nothing to compute it from.

    `rows` holds each recording's counts. `statistic` takes sums of those rows, one sum for each resample.
    """
    if not (count := len(rows)) or np.isnan(value := statistic(rows.sum(axis=0, keepdims=True))[0]):
        return None
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    low, high = np.nanpercentile(statistic(np.tensordot(draws, rows, 1)), [2.5, 97.5]).round(3).tolist()
    return Estimate(round(float(value), 4), (low, high), count)

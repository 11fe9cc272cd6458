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
CALIBRATION_BINS = 10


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
    accuracy: Estimate | None
    macro_f1: Estimate | None
    f1: dict[str, Estimate | None]
    confusion: dict[str, dict[str, int]]
    """By true label, then by answer."""
    type_accuracy: Estimate | None
    """Of typed ships: the likeliest type is right, whether or not the ship was heard."""
    said_vessel: Estimate | None
    """Of typed ships: the node would say `vessel`."""
    said_wrong_type: Estimate | None
    misses: Estimate | None
    false_alarms: Estimate | None


class Reliability(Struct):
    """How well the published confidence matches being right."""

    expected_error: float
    """The mean gap between confidence and being right. Each recording counts once."""
    bins: list[tuple[float, float, float]]
    """Mean confidence, share right, and share of all windows."""


class _Answer(NamedTuple):
    label: str
    likeliest_type: str


def metrics(heard: Sequence[Answers], per_window: bool) -> Metrics:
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
        # A class that a resample happens to lack does not count in it.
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
    """Of the labels that the node would publish. A type given to an untyped ship cannot be judged."""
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
    """`rows` holds each recording's counts; `statistic` takes sums of them, one for each resample."""
    if not (count := len(rows)) or np.isnan(value := statistic(rows.sum(axis=0, keepdims=True))[0]):
        return None
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    low, high = np.nanpercentile(statistic(np.tensordot(draws, rows, 1)), [2.5, 97.5]).round(3).tolist()
    return Estimate(round(float(value), 4), (low, high), count)

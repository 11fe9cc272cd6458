"""Fitting a model's confidence, and its threshold for naming a type, on recordings that it never saw."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from edge_uatr.core import Floats
from edge_uatr.core.manifest import BACKGROUND, Calibration, Manifest
from edge_uatr.core.verdict import ship_probability
from edge_uatr.data.answers import Answers

NAMED_RIGHT = 0.88
"""Of the windows, or whole hearings, that are given a type, the share that must be right.

It is more than the four in five that we promise, because that should hold for each kind of change and for new ships.
"""

SHIP_SHARE = 0.4
"""The share of the time that a node is taken to hear a ship. A data set's own share says nothing about the sea."""

THRESHOLDS, POOLED_THRESHOLDS = np.arange(50, 96, 2.5) / 100, np.arange(40, 96, 2.5) / 100
PRIOR = 2.0
"""The pull towards changing nothing, worth about as many recordings. It keeps a few from swinging the fit."""


def calibrate(
    as_recorded: Sequence[Answers], elsewhere: Sequence[Answers] = (), least: Calibration | None = None
) -> Calibration:
    """Fit on the answers of uncalibrated models with the same labels. Each recording counts once.

    `elsewhere` holds the typed ships again, through ordinary sensors and seas, and the thresholds are fitted on those.
    They come out no lower than the thresholds of `least`.
    """
    as_recorded, least = [h for h in as_recorded if h.windows], least or Calibration()
    lowest, lowest_pooled = max(THRESHOLDS[0], least.threshold(False)), max(POOLED_THRESHOLDS[0], least.threshold(True))
    if not as_recorded:
        return Calibration(name_type_above=float(max(lowest, lowest_pooled)))
    manifest = as_recorded[0].manifest
    scale, bias = 1.0, 0.0
    if manifest.background:
        every = _Windows(as_recorded, manifest)
        scale, bias = _fit_presence(every.ship_log_odds, every.truths != BACKGROUND, every.weights)

    ships = [h for h in as_recorded if h.recording.label in manifest.types]
    elsewhere = [h for h in elsewhere if h.windows] or ships
    both, changed = _Windows([*ships, *elsewhere], manifest), _Windows(elsewhere, manifest)
    type_scale, type_bias = _fit_types(both.logits, both.is_truth, both.weights)
    types = softmax(type_scale * changed.logits + type_bias, axis=1) if ships else changed.logits
    ship = expit(scale * changed.ship_log_odds + bias)[:, None]
    # Only the windows in known waters count, unless there are none.
    nameable = changed.nameable | (not changed.nameable.any())
    threshold = _threshold(ship * types, changed.is_truth, changed.weights * nameable, THRESHOLDS)
    pooled = threshold
    if ships:
        # As in a passage, the windows vote by how sure they are of a ship.
        firsts = np.cumsum([0, *(len(h.windows) for h in elsewhere[:-1])])
        votes = np.add.reduceat(ship * types + 1e-12, firsts)
        weights = np.add.reduceat(changed.weights, firsts)
        weights *= np.add.reduceat(changed.weights * nameable, firsts) > weights / 2
        pooled = _threshold(votes / votes.sum(axis=1)[:, None], changed.is_truth[firsts], weights, POOLED_THRESHOLDS)
    biases = dict(zip(manifest.types, type_bias.round(3).tolist(), strict=True))
    thresholds = float(max(threshold, lowest)), float(max(pooled, lowest_pooled))
    return Calibration(round(type_scale, 3), biases, round(scale, 3), round(bias, 3), *thresholds)


class _Windows:
    """The windows of some answers, as arrays with a row for each window."""

    def __init__(self, heard: Sequence[Answers], manifest: Manifest) -> None:
        rows = [(h, window) for h in heard for window in h.windows]
        hearings = Counter(h.recording for h in heard)
        self.weights = np.array([1 / len(h.windows) / hearings[h.recording] for h, _ in rows])
        """The weights of one recording's windows sum to 1, however often it was heard."""
        self.truths = np.array([h.recording.label for h, _ in rows], str)
        self.is_truth = self.truths[:, None] == np.array(manifest.types)
        self.nameable = np.array([bool(window.nameable) for _, window in rows], bool)
        by_type = [[window.probabilities[label] + 1e-12 for label in manifest.types] for _, window in rows]
        self.logits = np.log(by_type).reshape(len(rows), len(manifest.types))
        no_ship = [1 + 1e-12 - ship_probability(window.probabilities, manifest) for _, window in rows]
        self.ship_log_odds = np.log(np.exp(self.logits).sum(axis=1) / no_ship)


def _fit_presence(log_odds: Floats, ships: NDArray[np.bool_], weights: Floats) -> tuple[float, float]:
    """The scale and the bias that turn the network's log-odds of a ship into true ones."""
    if ships.all() or not ships.any():
        return 1.0, 0.0
    shares = np.where(ships, SHIP_SHARE / weights[ships].sum(), (1 - SHIP_SHARE) / weights[~ships].sum())
    balanced = weights * weights.sum() * shares

    def cost(x: Floats) -> float:
        margins = np.where(ships, 1, -1) * (np.exp(x[0]) * log_odds + x[1])
        return float(balanced @ np.logaddexp(0, -margins) + PRIOR * x @ x)

    log_scale, bias = minimize(cost, np.zeros(2)).x
    return float(np.exp(log_scale)), float(bias)


def _fit_types(logits: Floats, is_truth: NDArray[np.bool_], weights: Floats) -> tuple[float, Floats]:
    """The biases undo a liking for one type, which teachers pass on. Each type weighs the same."""
    totals = weights @ is_truth
    balanced = weights * weights.sum() / max(1, int(np.count_nonzero(totals))) / (is_truth @ totals)
    # A type with no left-out recording would only ever be pushed down.
    free = np.r_[1, np.full(len(totals), totals.all())]

    def cost(x: Floats) -> float:
        log_p = log_softmax(np.exp(x[0]) * logits + (free * x)[1:], axis=1)
        return float(-balanced @ log_p[is_truth] + PRIOR * x @ x)

    best = free * minimize(cost, np.zeros(len(free))).x
    return float(np.exp(best[0])), best[1:]


def _threshold(probabilities: Floats, is_truth: NDArray[np.bool_], weights: Floats, thresholds: Floats) -> float:
    """The lowest threshold at which enough of the named types are right."""
    right = is_truth[np.arange(len(is_truth)), probabilities.argmax(axis=1)]
    for threshold in thresholds:
        named = probabilities.max(axis=1) >= threshold
        if weights[named & right].sum() >= NAMED_RIGHT * weights[named].sum():
            break
    return float(threshold)

"""Fitting a model's confidence, and its threshold for naming a type, on recordings that it never saw."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logsumexp

from edge_uatr.core import Floats
from edge_uatr.core.manifest import Calibration
from edge_uatr.data.answers import Answers, is_ship

NAMED_RIGHT = 0.8
"""Of the windows, or whole recordings, that are given a type, the share that must be right."""

SHIP_SHARE = 0.4
"""The share of the time that a node is taken to hear a ship. A data set's own share says nothing about the sea."""

THRESHOLDS, POOLED_THRESHOLDS = np.arange(50, 91, 5) / 100, np.arange(40, 91, 5) / 100
PRIOR = 2.0
"""The pull towards changing nothing, worth about as many recordings. It keeps a few from swinging the fit."""


def calibrate(heard: Sequence[Answers]) -> Calibration:
    """Fit on the answers of uncalibrated models with the same labels. Each recording counts once."""
    heard = [h for h in heard if h.windows]
    if not heard:
        return Calibration(name_type_above=float(THRESHOLDS[0]))
    manifest = heard[0].manifest
    rows = [(h.recording.label, 1 / len(h.windows), window.probabilities) for h in heard for window in h.windows]
    truths = np.array([label for label, _, _ in rows])
    weights = np.array([weight for _, weight, _ in rows])
    logits = np.log([[p[label] + 1e-12 for label in manifest.types] for _, _, p in rows])

    scale, bias, ship_probability = 1.0, 0.0, np.ones(len(rows))
    if manifest.background:
        log_odds = logsumexp(logits, axis=1) - np.log([p[manifest.background] + 1e-12 for _, _, p in rows])
        scale, bias = _fit_ship_odds(log_odds, np.array([is_ship(label) for label in truths]), weights)
        ship_probability = expit(scale * log_odds + bias)

    typed = np.isin(truths, manifest.types)
    is_truth = truths[typed, None] == np.array(manifest.types)
    type_scale, type_bias = _fit_types(logits[typed], is_truth, weights[typed])
    probabilities = ship_probability[typed, None] * np.exp(log_softmax(type_scale * logits[typed] + type_bias, axis=1))
    # Only the windows in known waters count, unless there are none.
    nameable = np.array([bool(window.nameable) for h in heard for window in h.windows])[typed]
    nameable |= not nameable.any()
    threshold = _threshold(probabilities, is_truth, np.where(nameable, weights[typed], 0), THRESHOLDS)
    pooled = threshold
    if sizes := [len(h.windows) for h in heard if h.recording.label in manifest.types]:
        firsts = np.cumsum([0, *sizes[:-1]])
        # A recording's weights sum to 1, so these sums are its means.
        means = np.add.reduceat(probabilities * weights[typed, None], firsts)
        nameable_shares = np.add.reduceat(nameable * weights[typed], firsts)
        pooled = _threshold(means, is_truth[firsts], np.where(nameable_shares > 0.5, 1.0, 0), POOLED_THRESHOLDS)
    biases = dict(zip(manifest.types, type_bias.round(3).tolist(), strict=True))
    return Calibration(round(type_scale, 3), biases, round(scale, 3), round(bias, 3), threshold, pooled)


def _fit_ship_odds(log_odds: Floats, ships: NDArray[np.bool_], weights: Floats) -> tuple[float, float]:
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
    balanced = weights * weights.sum() / max(1, np.count_nonzero(totals)) / (is_truth @ totals)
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

"""SpecAugment, Mixup and label smoothing, as in the LHK-Net paper."""

import numpy as np

from edge_uatr.train.examples import Batch
from edge_uatr.train.recipes import Recipe

MASKS = 2
"""SpecAugment lays this many masks over each axis of a spectrogram."""
WIDEST_MASK = 1 / 8
"""A mask covers at most this share of its axis."""


def regularised(batch: Batch, recipe: Recipe, rng: np.random.Generator) -> Batch:
    log_mels, targets, weights = batch
    if recipe.spec_augment:
        log_mels = log_mels.copy()
        for log_mel in log_mels:
            fill = log_mel.mean()
            for rows in (log_mel, log_mel.T) * MASKS:
                width = rng.integers(round(WIDEST_MASK * len(rows)) + 1)
                start = rng.integers(len(rows) - width + 1)
                rows[start : start + width] = fill
    if recipe.mixup_alpha:
        share, partners = rng.beta(recipe.mixup_alpha, recipe.mixup_alpha), rng.permutation(len(targets))
        log_mels, targets, weights = (share * x + (1 - share) * x[partners] for x in (log_mels, targets, weights))
    smoothing = recipe.label_smoothing
    return Batch(log_mels, targets * (1 - smoothing) + smoothing / targets.shape[1], weights)

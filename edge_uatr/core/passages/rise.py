"""Taking out of a window what was there before, so that a model hears only what rose."""

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import LogMel

MARGIN = 2.0
"""A band has risen only by what it has beyond this many times its earlier power: tones fade in and out by as much."""
FILL = 0.5
SMOOTHED_BANDS = 13


def what_rose(decibels: LogMel, before_db: NDArray[np.floating]) -> LogMel:
    """A spectrogram `[bands, frames]` less the mean spectrum `[bands]` of an earlier time. Neither is gain-free.

    Bands that did not rise are filled with the earlier spectrum's outline, a little lower and without its tones.
    Each band keeps its own course over the frames.
    """
    now_db = decibels.mean(axis=1)
    padded = np.concatenate(
        (np.full(SMOOTHED_BANDS // 2, before_db[0]), before_db, np.full(SMOOTHED_BANDS // 2, before_db[-1]))
    )
    outline_db = np.convolve(padded, np.full(SMOOTHED_BANDS, 1 / SMOOTHED_BANDS), "valid")
    before, outline = 10 ** (np.clip([before_db - now_db, outline_db - now_db], -100, 100) / 10)
    gain_db = 10 * np.log10(np.maximum(0, 1 - MARGIN * before) + FILL * outline)
    return np.asarray(decibels + gain_db[:, None], np.float32)

"""Subtracts the earlier sound from a window, so that a model hears only the sound that is new."""

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import LogMel

SUBTRACTED_TIMES = 2.0
"""This many times a band's earlier power is subtracted, because steady tones fade in and out by that much."""
FILL_SHARE = 0.5
"""This share of the smoothed earlier power is added back, so that the bands that did not rise are not left empty."""
SMOOTHED_BANDS = 13
"""The earlier spectrum is smoothed over this many mel bands, which removes its tones."""


def what_rose(decibels: LogMel, before_db: NDArray[np.floating]) -> LogMel:
    """Return a spectrogram `[bands, frames]` less the mean spectrum `[bands]` of an earlier time.

    Both inputs must still have the recorder's gain in them. Bands that did not rise are filled with the earlier
    spectrum, a little lower and without its tones. Each band keeps its own variation from frame to frame.
    """
    now_db = decibels.mean(axis=1)
    padded = np.concatenate(
        (np.full(SMOOTHED_BANDS // 2, before_db[0]), before_db, np.full(SMOOTHED_BANDS // 2, before_db[-1]))
    )
    outline_db = np.convolve(padded, np.full(SMOOTHED_BANDS, 1 / SMOOTHED_BANDS), "valid")
    before, outline = 10 ** (np.clip([before_db - now_db, outline_db - now_db], -100, 100) / 10)
    gain_db = 10 * np.log10(np.maximum(0, 1 - SUBTRACTED_TIMES * before) + FILL_SHARE * outline)
    return np.asarray(decibels + gain_db[:, None], np.float32)

"""Checks whether a window of raw audio is broken or clipped."""

from typing import Literal

import numpy as np

from edge_uatr.core import Samples

Fault = Literal["dead", "stuck", "invalid", "model"]

PIECES = 12
"""A window is checked in this many pieces, and is a fault if any one piece holds a single value throughout."""
PROBES = 60
"""A window is sampled at this many points, and a dropout is sought only between two neighbours that are equal."""
CLIPPING_LEVEL = 0.99
"""A window can be clipped only if its peak reaches this. A sample within this share of the peak counts as clipped."""
CLIPPING_SHARE = 0.001
"""A window is clipped if more than this share of its samples are."""
LARGEST_SAMPLE = 1e12
"""A sample of this size is invalid. The limit is far above real audio, and far below where float32 spectra overflow."""


def inspect(window: Samples) -> tuple[Fault | None, bool]:
    """Return what is wrong with the window, if anything, and whether it is clipped."""
    starts = np.arange(PIECES) * (len(window) // PIECES)
    highs, lows = np.maximum.reduceat(window, starts).tolist(), np.minimum.reduceat(window, starts).tolist()
    sizes = list(map(abs, highs + lows))
    # A sum is NaN if any term is.
    if not sum(sizes) < LARGEST_SAMPLE:
        return "invalid", False
    if flat := [high for high, low in zip(highs, lows, strict=True) if high == low]:
        return ("stuck" if any(flat) else "dead"), False
    if _repeats_one_buffer(window):
        return "stuck", False
    if (peak := max(sizes)) < CLIPPING_LEVEL:
        return None, False
    # Float audio may go past full scale unharmed, so look for samples that pile up at the peak.
    at_rail = np.count_nonzero(np.abs(window) >= CLIPPING_LEVEL * peak)
    return None, bool(at_rail > CLIPPING_SHARE * len(window))


def has_dropout(window: Samples) -> bool:
    """Whether the window holds one value for a thirtieth of its length or more.

    Such a dropout may be too short to make the window a fault.
    """
    step = len(window) // PROBES
    probes = window[::step]
    return any(not np.ptp(window[i * step : (i + 1) * step]) for i in np.flatnonzero(probes[1:] == probes[:-1]))


def _repeats_one_buffer(window: Samples) -> bool:
    """Whether the window ends in one buffer played over and over, whose comb of tones would pass for an engine."""
    backwards = window[::-1]
    longest = len(window) // 6
    periods = longest - np.flatnonzero(window[-longest - 1 : -1] == window[-1])[::-1]
    for lag in range(1, 64):
        if not len(periods):
            return False
        periods = periods[backwards[periods + lag] == backwards[lag]]
    return any(np.array_equal(backwards[p : p + 2 * longest], backwards[: 2 * longest]) for p in periods[:8])

"""Making audio as small as it can be for the link, and still good enough to teach a model."""

import math
from copy import replace

import numpy as np
import soxr
from numpy.typing import NDArray

from edge_uatr.audio.clip_tag import ClipTag, as_flac
from edge_uatr.audio.growing_flac import as_24_bits
from edge_uatr.core import Samples
from edge_uatr.core.levels import percentile

RATE = 16_000
ROUNDING_NOISE = 2**-30 / 12
"""Rounding to 16 bits adds noise of this power."""
CLEAR_DB = 20.0
"""The faintest part of the spectrum must stay this far above the noise that rounding adds."""
FRAME = 512


def compact(samples: Samples, sample_rate: int, tag: ClipTag) -> bytes:
    """FLAC at the models' rate, with no more bits than the sound needs. The tag's calibration follows the gain."""
    rate = min(RATE, sample_rate)
    samples = soxr.resample(samples - samples.mean(), sample_rate, rate)
    gain = min(_gain_needed_for_16_bits(samples), 0.98 / (float(np.abs(samples).max()) + 1e-9))
    full_scale_db = tag.full_scale_db and round(tag.full_scale_db - 20 * math.log10(gain), 2)
    return as_flac(gain * samples, rate, "PCM_16", replace(tag, full_scale_db=full_scale_db))


def with_fewest_bits(samples: Samples) -> NDArray[np.int32]:
    """The samples at their own level, for a 24-bit FLAC. The bits that they do not need are 0, and take no room."""
    if len(samples) < 8 * FRAME:
        return as_24_bits(samples)
    spare_bits = math.floor(8 - math.log2(_gain_needed_for_16_bits(samples)))
    return as_24_bits(samples, step=2 ** min(max(0, spare_bits), 12))


def _gain_needed_for_16_bits(samples: Samples) -> float:
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME) * (taper := np.hanning(FRAME))
    # For white noise, each cell of this is the noise's power.
    density = (np.abs(np.fft.rfft(frames)) ** 2).mean(axis=0) / (taper @ taper)
    faintest = float(percentile(density[: round(0.9 * len(density))], 10))
    return math.sqrt(10 ** (CLEAR_DB / 10) * ROUNDING_NOISE / (faintest + 1e-30))

"""Making audio as small as possible for the link to shore, but still good enough to train a model."""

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
"""The models work at this sample rate, so a clip needs no higher one."""
ROUNDING_NOISE = 2**-30 / 12
"""Rounding to 16 bits adds noise of this power."""
CLEAR_DB = 20.0
"""The faintest part of the spectrum must stay this far above the noise that rounding adds."""
FRAME = 512
"""The spectrum is estimated from FFT frames of this many samples."""


def compact(samples: Samples, sample_rate: int, tag: ClipTag) -> bytes:
    """Return the audio as a 16-bit FLAC at no more than `RATE`, scaled to use only the bits that the sound needs.

    The calibration in the tag is corrected for the scaling.
    """
    rate = min(RATE, sample_rate)
    samples = soxr.resample(samples - samples.mean(), sample_rate, rate)
    gain = min(_gain_needed_for_16_bits(samples), 0.98 / (float(np.abs(samples).max()) + 1e-9))
    full_scale_db = tag.full_scale_db and round(tag.full_scale_db - 20 * math.log10(gain), 2)
    return as_flac(gain * samples, rate, "PCM_16", replace(tag, full_scale_db=full_scale_db))


def with_fewest_bits(samples: Samples) -> NDArray[np.int32]:
    """Return the samples for a 24-bit FLAC, unscaled, with the low bits that the sound does not need set to 0.

    FLAC takes no room for such bits.
    """
    if len(samples) < 8 * FRAME:
        return as_24_bits(samples)
    spare_bits = math.floor(8 - math.log2(_gain_needed_for_16_bits(samples)))
    return as_24_bits(samples, step=2 ** min(max(0, spare_bits), 12))


def _gain_needed_for_16_bits(samples: Samples) -> float:
    """Return the gain that puts the faintest part of the spectrum `CLEAR_DB` above the noise of 16-bit rounding."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME) * (taper := np.hanning(FRAME))
    # The density is scaled so that, for white noise, each bin equals the noise's power.
    density = (np.abs(np.fft.rfft(frames)) ** 2).mean(axis=0) / (taper @ taper)
    faintest = float(percentile(density[: round(0.9 * len(density))], 10))
    return math.sqrt(10 ** (CLEAR_DB / 10) * ROUNDING_NOISE / (faintest + 1e-30))

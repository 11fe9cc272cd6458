"""A clip for the fleet: as small as it can be and still teach a model."""

import math
from copy import replace

import numpy as np
import soxr

from edge_uatr.audio.clip_tag import ClipTag, as_flac
from edge_uatr.core import Samples
from edge_uatr.core.levels import percentile

RATE = 16_000
ROUNDING_NOISE = 2**-30 / 12
"""The power that 16 bits add."""
CLEAR_DB = 20.0
"""Of the faintest part of the spectrum, above that noise."""
FRAME = 512


def compact(samples: Samples, sample_rate: int, tag: ClipTag) -> bytes:
    """FLAC at the models' rate, with no more bits than the sound needs. The tag's calibration follows the gain."""
    rate = min(RATE, sample_rate)
    samples = soxr.resample(samples - samples.mean(), sample_rate, rate)
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME) * (taper := np.hanning(FRAME))
    # For white noise, each cell of this is the noise's power.
    density = (np.abs(np.fft.rfft(frames)) ** 2).mean(axis=0) / (taper @ taper)
    faintest = float(percentile(density[: round(0.9 * len(density))], 10))
    needed = math.sqrt(10 ** (CLEAR_DB / 10) * ROUNDING_NOISE / (faintest + 1e-30))
    gain = min(needed, 0.98 / (float(np.abs(samples).max()) + 1e-9))
    full_scale_db = tag.full_scale_db and round(tag.full_scale_db - 20 * math.log10(gain), 2)
    return as_flac(gain * samples, rate, "PCM_16", replace(tag, full_scale_db=full_scale_db))

"""Converting a clip into a spectrogram to look at, and into a WAV file to listen to."""

import io

import numpy as np
import soundfile
from PIL import Image

from edge_uatr.core.levels import decibels, percentile

LOWEST_HZ = 25
"""A clip's spectrogram begins at this frequency."""
ROWS = 240
"""The spectrogram is this many pixels high."""
FRAME_S = 0.128
"""Each column of the spectrogram is the FFT of this much audio."""
RANGE_DB = 45.0
"""The colours span this many decibels, down from the 99.5th percentile of the clip's levels."""
RAMP = (0, 0, 4), (60, 15, 112), (140, 41, 129), (221, 73, 104), (254, 159, 109), (252, 253, 191)
"""The colour scale runs through these RGB colours, from quiet to loud."""
TARGET_RMS, HIGHEST_PEAK = 0.1, 0.98
"""A clip is scaled to this RMS for listening, unless its peak would then exceed this share of full scale."""


def ramp(count: int) -> list[tuple[int, ...]]:
    """Return `count` colours, from dark to bright."""
    channels = [
        np.interp(np.linspace(0, len(RAMP) - 1, count), range(len(RAMP)), each) for each in zip(*RAMP, strict=True)
    ]
    return list(map(tuple, np.array(channels).T.round().astype(int).tolist()))


def spectrogram_png(flac: bytes, highest_hz: float) -> bytes:
    """Draw the clip's spectrogram. Frequency runs up from `LOWEST_HZ` to `highest_hz` on a logarithmic scale."""
    samples, rate = soundfile.read(io.BytesIO(flac), dtype="float32")
    frames = np.lib.stride_tricks.sliding_window_view(samples, length := round(FRAME_S * rate))[:: length // 4]
    power = np.abs(np.fft.rfft(frames * np.hanning(length))) ** 2
    # Each row of pixels is the mean of the FFT bins that it covers, found as a difference of their running sum.
    edges = np.geomspace(LOWEST_HZ, highest_hz, ROWS + 1) * FRAME_S
    sums = np.array([np.interp(edges, np.arange(power.shape[1]) + 0.5, row) for row in np.cumsum(power, axis=1)])
    levels_db = decibels(np.diff(sums).clip(0) / np.diff(edges)).T[::-1]
    shades = np.clip(1 + (levels_db - percentile(levels_db.ravel(), 99.5)) / RANGE_DB, 0, 1)
    image = Image.fromarray((255 * shades).astype(np.uint8))
    image.putpalette([value for colour in ramp(256) for value in colour])
    image.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def audible_wav(flac: bytes) -> bytes:
    """Return the clip as an amplified WAV. Stored clips are faint, because they use no more bits than they need."""
    samples, rate = soundfile.read(io.BytesIO(flac), dtype="float32")
    gain = min(TARGET_RMS / (samples.std() + 1e-9), HIGHEST_PEAK / (np.abs(samples).max() + 1e-9))
    soundfile.write(content := io.BytesIO(), gain * samples, rate, "PCM_16", format="WAV")
    return content.getvalue()

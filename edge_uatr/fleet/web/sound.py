"""A clip, for the eye and for the ear."""

import io

import numpy as np
import soundfile
from PIL import Image

from edge_uatr.core.levels import decibels, percentile

LOWEST_HZ, ROWS, FRAME_S, RANGE_DB = 25, 240, 0.128, 45.0
RAMP = (0, 0, 4), (60, 15, 112), (140, 41, 129), (221, 73, 104), (254, 159, 109), (252, 253, 191)
SOFTEST_RMS, HIGHEST_PEAK = 0.1, 0.98


def ramp(count: int) -> list[tuple[int, ...]]:
    """So many colours, from dark to bright."""
    channels = [
        np.interp(np.linspace(0, len(RAMP) - 1, count), range(len(RAMP)), each) for each in zip(*RAMP, strict=True)
    ]
    return list(map(tuple, np.array(channels).T.round().astype(int).tolist()))


def spectrogram_png(flac: bytes, highest_hz: float) -> bytes:
    """Frequency runs up from `LOWEST_HZ` to `highest_hz`, in equal ratios."""
    samples, rate = soundfile.read(io.BytesIO(flac), dtype="float32")
    frames = np.lib.stride_tricks.sliding_window_view(samples, length := round(FRAME_S * rate))[:: length // 4]
    power = np.abs(np.fft.rfft(frames * np.hanning(length))) ** 2
    # Each row is the mean of the cells that it covers: a difference of their running sum.
    edges = np.geomspace(LOWEST_HZ, highest_hz, ROWS + 1) * FRAME_S
    sums = np.array([np.interp(edges, np.arange(power.shape[1]) + 0.5, row) for row in np.cumsum(power, axis=1)])
    levels_db = decibels(np.diff(sums).clip(0) / np.diff(edges)).T[::-1]
    shades = np.clip(1 + (levels_db - percentile(levels_db.ravel(), 99.5)) / RANGE_DB, 0, 1)
    image = Image.fromarray((255 * shades).astype(np.uint8))
    image.putpalette([value for colour in ramp(256) for value in colour])
    image.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def audible_wav(flac: bytes) -> bytes:
    """Clips are faint, because they hold no more bits than they need."""
    samples, rate = soundfile.read(io.BytesIO(flac), dtype="float32")
    gain = min(SOFTEST_RMS / (samples.std() + 1e-9), HIGHEST_PEAK / (np.abs(samples).max() + 1e-9))
    soundfile.write(content := io.BytesIO(), gain * samples, rate, "PCM_16", format="WAV")
    return content.getvalue()

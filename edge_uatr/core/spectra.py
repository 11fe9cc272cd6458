"""The spectra of quarter seconds. One transform, at the audio's own rate, serves both the level meter and a model."""

import functools
import threading

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Samples

FRAMES_PER_S = 4
BIN_HZ = FRAMES_PER_S
"""A frame of a quarter second has FFT bins of this width, at any sample rate."""
TAPERED_SHARE = 0.1
"""The taper fades this share of a frame at each end."""

Spectra = NDArray[np.complex64]
"""Spectra have the shape `[frames, bins]`. Twice the sum of a frame's squared bins is the frame's mean square."""


class QuarterSeconds(threading.local):
    """Transforms audio in frames that follow each other without overlap. Each thread gets its own work arrays."""

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate, self.frame = sample_rate, sample_rate // FRAMES_PER_S
        # The taper is flat but for its ends (a Tukey window), so that nearly every sample counts in full.
        from_end = 0.5 - np.abs(np.linspace(-0.5, 0.5, self.frame))
        taper = np.sin(np.pi / 2 * np.minimum(1, from_end / TAPERED_SHARE)) ** 2
        self._taper = (taper / np.sqrt(np.mean(taper**2))).astype(np.float32)
        self._tapered, self._spectra = np.empty((0, 0), np.float32), np.empty((0, 0), np.complex64)

    def __call__(self, samples: Samples) -> Spectra:
        """Return the spectra of a whole number of seconds of audio, with each frame's DC removed.

        The result is valid only until the next call.
        """
        frames = samples.reshape(-1, self.sample_rate)[:, : FRAMES_PER_S * self.frame].reshape(-1, self.frame)
        if self._tapered.shape != frames.shape:
            self._tapered = np.empty(frames.shape, np.float32)
            self._spectra = np.empty((len(frames), self.frame // 2 + 1), np.complex64)
        np.subtract(frames, np.einsum("ft->f", frames)[:, None] / self.frame, out=self._tapered)
        self._tapered *= self._taper
        # NumPy's FFT stays in float32, at twice the speed, only when it is asked to normalise.
        np.fft.rfft(self._tapered, norm="forward", out=self._spectra)
        return self._spectra


@functools.lru_cache(maxsize=4)
def quarter_seconds(sample_rate: int) -> QuarterSeconds:
    return QuarterSeconds(sample_rate)

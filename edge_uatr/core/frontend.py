"""A window of audio to its log-Mel spectrogram."""

import functools
import threading
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import LogMel, Samples
from edge_uatr.core.manifest import FrontEndSettings

MEL_BLOCKS = 8


def mel_edges_hz(settings: FrontEndSettings) -> NDArray[np.float64]:
    """The corners `[n_mels + 2]` of the triangles: band `i` peaks at corner `i + 1`."""
    ends = np.array([settings.min_hz, settings.max_hz])
    count = settings.n_mels + 2
    if settings.mel_scale == "htk":
        return np.asarray(np.geomspace(ends[0] + 700, ends[1] + 700, count) - 700)
    # Slaney's scale is linear up to 15 mel at 1 kHz, and logarithmic above.
    step = np.log(6.4) / 27
    low, high = np.where(ends < 1000, ends * 0.015, 15 + np.log(np.maximum(ends, 1000) / 1000) / step)
    mels = np.linspace(low, high, count)
    return np.where(mels < 15, mels / 0.015, 1000 * np.exp(step * (mels - 15)))


def _mel_blocks(settings: FrontEndSettings) -> list[tuple[slice, slice, NDArray[np.float32]]]:
    """The non-zero blocks of the banded mel matrix: their bands, FFT bins and weights `[bins, bands]`."""
    edges = mel_edges_hz(settings)
    hz = np.fft.rfftfreq(settings.n_fft, 1 / settings.sample_rate)
    blocks = []
    cuts = np.linspace(0, settings.n_mels, min(MEL_BLOCKS, settings.n_mels) + 1).astype(int)
    for first, last in pairwise(cuts):
        low, peak, high = (edges[first + corner : last + corner] for corner in range(3))
        bins = slice(*np.searchsorted(hz, [low[0], high[-1]]))
        rising, falling = (hz[bins, None] - low) / (peak - low), (high - hz[bins, None]) / (high - peak)
        weights = np.maximum(0, np.minimum(rising, falling))
        if settings.area_norm:
            weights *= 2 / (high - low)
        blocks.append((slice(first, last), bins, weights.astype(np.float32)))
    return blocks


class _Scratch(threading.local):
    """Work arrays, one set per thread: fresh ones would cost as much in page faults as the FFT does."""

    def __init__(self, settings: FrontEndSettings) -> None:
        self.padded = np.zeros(settings.window_samples + 2 * settings.pad_samples, np.float32)
        self.frames = np.lib.stride_tricks.sliding_window_view(self.padded, settings.n_fft)[:: settings.hop]
        self.tapered = np.empty(self.frames.shape, np.float32)
        self.spectrum = np.empty((settings.frames, settings.n_fft // 2 + 1), np.complex64)
        # The frames are done with by then, and sharing their memory keeps more of the work in the cache.
        self.magnitude = self.tapered.ravel()[: self.spectrum.size].reshape(self.spectrum.shape)
        self.mel = np.empty((settings.frames, settings.n_mels), np.float32)
        self.products = [
            (self.magnitude[:, bins], weights, self.mel[:, bands]) for bands, bins, weights in _mel_blocks(settings)
        ]


class FrontEnd:
    def __init__(self, settings: FrontEndSettings) -> None:
        self.settings = settings
        self.centres_hz = mel_edges_hz(settings)[1:-1]
        self._scratch = _Scratch(settings)
        self._db_per_decade = 20 if settings.spectrum == "magnitude" else 10

        pedestal = 0.54 if settings.taper == "hamming" else 0.5
        taper = pedestal - (1 - pedestal) * np.cos(2 * np.pi * np.arange(settings.n_fft) / settings.n_fft)
        # NumPy's FFT stays in float32, at twice the speed, only when it is asked to normalise. This undoes that.
        self._taper = (taper * settings.n_fft).astype(np.float32)

        self._equaliser = np.array(settings.equaliser_db, np.float32)[:, None] if settings.equaliser_db else None
        self._level_bands = None
        if settings.level_band_hz:
            first, last = np.searchsorted(self.centres_hz[:-1], settings.level_band_hz)
            self._level_bands = slice(first, last + 1)

    def __call__(self, window: Samples) -> LogMel:
        """Take `[window_samples]` at the settings' rate; return `[n_mels, frames]` in dB."""
        settings, scratch, pad = self.settings, self._scratch, self.settings.pad_samples
        middle = scratch.padded[pad : pad + settings.window_samples]
        if self._level_bands:
            np.subtract(window, np.einsum("i->", window) / len(window), out=middle)
        else:
            middle[:] = window
        if settings.padding == "reflect":
            scratch.padded[:pad] = middle[pad:0:-1]
            scratch.padded[-pad:] = middle[-2 : -pad - 2 : -1]

        np.multiply(scratch.frames, self._taper, out=scratch.tapered)
        np.fft.rfft(scratch.tapered, norm="forward", out=scratch.spectrum)  # type: ignore[arg-type]
        spectrum = np.abs(scratch.spectrum, out=scratch.magnitude)
        if settings.spectrum == "power":
            spectrum *= spectrum

        for bins, weights, bands in scratch.products:
            np.matmul(bins, weights, out=bands)
        decibels: LogMel = np.maximum(scratch.mel.T, 1e-35, order="C")
        np.log10(decibels, out=decibels)
        decibels *= self._db_per_decade
        if self._equaliser is not None:
            decibels += self._equaliser
        return self.level(decibels)

    def level(self, decibels: LogMel) -> LogMel:
        """Take out the gain, if the settings ask for it, and clamp; in place, on `[..., n_mels, frames]`."""
        if self._level_bands:
            band = decibels[..., self._level_bands, :]
            decibels -= np.einsum("...bt->...", band)[..., None, None] / (band.shape[-2] * band.shape[-1])
        return decibels.clip(self.settings.min_db, self.settings.max_db, out=decibels)


@functools.lru_cache(maxsize=4)
def front_end(settings: FrontEndSettings) -> FrontEnd:
    """The shared front end for these settings."""
    return FrontEnd(settings)

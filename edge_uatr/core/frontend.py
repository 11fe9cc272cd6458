"""The front end, which turns a window of audio into a log-Mel spectrogram."""

import functools
import threading

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import LogMel, Samples
from edge_uatr.core.manifest import FrontEndSettings
from edge_uatr.core.spectra import Spectra, quarter_seconds

BLOCK_BANDS = 16
"""The mel matrix is mostly zeros, so it is multiplied in blocks of this many bands."""


def mel_edges_hz(settings: FrontEndSettings) -> NDArray[np.float64]:
    """Return the corners `[n_mels + 2]` of the triangular mel filters. Band `i` peaks at corner `i + 1`."""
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
    """Return each non-zero block of the mel matrix, as its bands, its FFT bins and its weights `[bands, bins]`."""
    edges = mel_edges_hz(settings)
    hz = np.fft.rfftfreq(settings.n_fft, 1 / settings.sample_rate)
    blocks = []
    for first in range(0, settings.n_mels, BLOCK_BANDS):
        corners = edges[first : first + BLOCK_BANDS + 2, None]
        low, peak, high = corners[:-2], corners[1:-1], corners[2:]
        bins = slice(*np.searchsorted(hz, corners[[0, -1], 0]))
        weights = np.maximum(0, np.minimum((hz[bins] - low) / (peak - low), (high - hz[bins]) / (high - peak)))
        if settings.area_norm:
            weights *= 2 / (high - low)
        blocks.append((slice(first, first + BLOCK_BANDS), bins, weights.astype(np.float32)))
    return blocks


class _Scratch(threading.local):
    """Work arrays, one set per thread: fresh ones would cost as much in page faults as the FFT does."""

    def __init__(self, settings: FrontEndSettings) -> None:
        self.tapered = np.empty((settings.frames, settings.n_fft), np.float32)
        self.spectrum = np.empty((settings.n_fft // 2 + 1, settings.frames), np.complex64)
        # The magnitudes reuse the memory of the tapered frames, which is free by then, so that more of the work stays
        # in the cache.
        self.magnitude = self.tapered.ravel()[: self.spectrum.size].reshape(self.spectrum.shape)
        self.mel = np.empty((settings.n_mels, settings.frames), np.float32)
        self.products = [
            (weights, self.magnitude[bins], self.mel[bands]) for bands, bins, weights in _mel_blocks(settings)
        ]


class FrontEnd:
    """Turns a window of audio into the log-Mel spectrogram that a network takes. Threads may share one."""

    def __init__(self, settings: FrontEndSettings) -> None:
        self.settings = settings
        self.centres_hz = mel_edges_hz(settings)[1:-1]
        self._scratch = _Scratch(settings)
        self._db_per_decade = 20 if settings.spectrum == "magnitude" else 10

        pedestal = 0.54 if settings.taper == "hamming" else 0.5
        taper = pedestal - (1 - pedestal) * np.cos(2 * np.pi * np.arange(settings.n_fft) / settings.n_fft)
        # NumPy's FFT stays in float32, at twice the speed, only when it is asked to normalise. Scaling the taper by
        # `n_fft` undoes the normalisation.
        self._taper = (taper * settings.n_fft).astype(np.float32)
        # With a Hann or Hamming taper, DC reaches only the first two bins. Removing DC from those bins is cheaper than
        # removing it from every sample.
        self._dc_bins = np.fft.rfft(taper)[:2, None].astype(np.complex64)

        self._equaliser = np.array(settings.equaliser_db, np.float32)[:, None] if settings.equaliser_db else None
        self._level_bands = None
        if settings.level_band_hz:
            first, last = np.searchsorted(self.centres_hz[:-1], settings.level_band_hz)
            self._level_bands = slice(first, last + 1)

    def __call__(self, window: Samples) -> LogMel:
        """Take `[window_samples]` at the settings' rate; return the network's input `[n_mels, frames]` in dB."""
        return self.level(self.decibels(window))

    def decibels(self, window: Samples) -> LogMel:
        """Return the window's spectrogram `[n_mels, frames]` in dB, before the recorder's gain is removed."""
        settings, scratch = self.settings, self._scratch
        window = np.ascontiguousarray(window, np.float32)
        if settings.takes_quarter_seconds:
            return self.decibels_of_spectra(quarter_seconds(settings.sample_rate)(window))
        dc = np.einsum("i->", window) / len(window) if self._level_bands else 0
        if settings.padding == "reflect":
            window = np.pad(window, settings.pad_samples, "reflect")
        elif settings.padding == "zeros":
            window = np.pad(window, settings.pad_samples, constant_values=dc)

        frames = np.ndarray(scratch.tapered.shape, np.float32, window, strides=(4 * settings.hop, 4))
        np.multiply(frames, self._taper, out=scratch.tapered)
        np.fft.rfft(scratch.tapered, norm="forward", out=scratch.spectrum.T)
        scratch.spectrum[:2] -= dc * self._dc_bins
        np.abs(scratch.spectrum, out=scratch.magnitude)
        return self._decibels_of_magnitude()

    def decibels_of_spectra(self, spectra: Spectra) -> LogMel:
        """Return the spectrogram in dB, with the gain left in, from the spectra of a window's quarter seconds.

        The audio may have any sample rate, because the bins of a quarter second are always 4 Hz wide.
        """
        magnitude = self._scratch.magnitude
        count = min(len(magnitude), spectra.shape[1])
        magnitude[:count], magnitude[count:] = np.abs(spectra[:, :count]).T, 0
        return self._decibels_of_magnitude()

    def _decibels_of_magnitude(self) -> LogMel:
        scratch = self._scratch
        if self.settings.spectrum == "power":
            scratch.magnitude *= scratch.magnitude
        for weights, bins, bands in scratch.products:
            weights.dot(bins, bands)
        decibels: LogMel = np.maximum(scratch.mel, 1e-35)
        np.log10(decibels, out=decibels)
        decibels *= self._db_per_decade
        if self._equaliser is not None:
            decibels += self._equaliser
        return decibels

    def level(self, decibels: LogMel) -> LogMel:
        """Remove the gain from spectrograms `[..., n_mels, frames]`, if the settings ask for that, and clamp them."""
        if self._level_bands:
            band = decibels[..., self._level_bands, :]
            decibels = decibels - np.einsum("...bt->...", band)[..., None, None] / (band.shape[-2] * band.shape[-1])
        return np.minimum(np.maximum(decibels, self.settings.min_db), self.settings.max_db)


@functools.lru_cache(maxsize=4)
def front_end(settings: FrontEndSettings) -> FrontEnd:
    """Return the one front end that all callers with these settings share."""
    return FrontEnd(settings)

"""Sound levels, second by second, from the input as it was recorded: no model has a say in them."""

import functools
import math
import threading
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_uatr.core import Floats, Samples

Powers = NDArray[np.float32]
"""Mean squares, where a signal at full scale throughout has 1."""

T = TypeVar("T")
Unit = Literal["dBFS", "dB re 1 uPa"]

BANDS_HZ = (
    *(25, 31.5, 40, 50, 63, 80, 100, 125, 160, 200, 250, 315, 400, 500, 630, 800, 1000),
    *(1250, 1600, 2000, 2500, 3150, 4000, 5000, 6300, 8000, 10000, 12500, 16000, 20000),
)
"""The decidecade bands by their nominal centres. Band `i` is really centred on 10 ** ((i + 14) / 10) Hz."""
SHIPPING_BANDS = ("63", "125")
"""The two by which Europe's marine strategy monitors the noise of shipping."""

BROADBAND_FROM_HZ = 10
BIN_HZ = 2
TAPERED_SHARE = 0.1
FFT_ROWS = 4
"""NumPy transforms this many rows at once, in about the time that it takes over one alone."""
LOW_BINS = 200
MAINS_HZ = (50, 60)
HUM_HARMONICS = 6


class Second(NamedTuple):
    """The sound levels of one second of audio."""

    powers: Powers
    """`[1 + bands]`: broadband, then each band that lies wholly below half the sample rate."""
    low_spectrum: Powers
    """`[LOW_BINS]`, in bins of `BIN_HZ`."""


class Scale(NamedTuple):
    """How to state a level: in dB re 1 uPa if the level of a full-scale sample is known, else in dBFS."""

    full_scale_db: float | None = None

    @property
    def unit(self) -> Unit:
        return "dBFS" if self.full_scale_db is None else "dB re 1 uPa"

    def __call__(self, powers: ArrayLike) -> list[float]:
        levels: list[float] = np.round(decibels(powers) + (self.full_scale_db or 0), 1).tolist()
        return levels


def decibels(powers: ArrayLike) -> NDArray[np.float64]:
    return 10 * np.log10(np.asarray(powers, np.float64) + 1e-20)


class LevelMeter(threading.local):
    """Measures broadband and decidecade levels. Threads may share one: each gets its own work arrays."""

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._frame = sample_rate // BIN_HZ
        # Flat but for its ends, so that a short sound counts in full wherever it falls, without overlapping frames.
        from_end = 0.5 - np.abs(np.linspace(-0.5, 0.5, self._frame))
        taper = np.sin(np.pi / 2 * np.minimum(1, from_end / TAPERED_SHARE)) ** 2
        # By Parseval, the squared bins of both of a second's frames then add up to its mean square.
        self._taper = (taper / np.sqrt(np.mean(taper**2))).astype(np.float32)
        edges_hz = 10 ** ((np.arange(len(BANDS_HZ) + 1) + 13.5) / 10)
        edges_hz = np.r_[BROADBAND_FROM_HZ, edges_hz[edges_hz < sample_rate / 2 - BIN_HZ]]
        # An edge falls inside a bin, which is shared between the bands on either side of it.
        below, bins = np.modf(edges_hz * self._frame / sample_rate + 0.5)
        self._edge_bins, self._below = bins.astype(int), below.astype(np.float32)
        self._tapered, self._spectra = np.empty((0, 0), np.float32), np.empty((0, 0), np.complex64)

    def measure(self, samples: Samples) -> list[Second]:
        """The levels of each second of `samples`, which hold a whole number of them."""
        frames = samples.reshape(-1, self.sample_rate)[:, : BIN_HZ * self._frame].reshape(-1, BIN_HZ, self._frame)
        rows = len(frames) * BIN_HZ
        if len(self._tapered) != (batch := rows + -rows % FFT_ROWS):
            self._tapered = np.zeros((batch, self._frame), np.float32)
            self._spectra = np.empty((batch, self._frame // 2 + 1), np.complex64)
        tapered = self._tapered[:rows].reshape(frames.shape)
        np.subtract(frames, np.einsum("sft->sf", frames)[..., None] / self._frame, out=tapered)
        tapered *= self._taper
        np.fft.rfft(self._tapered, norm="forward", out=self._spectra)  # type: ignore[arg-type]
        # It reuses the frames' memory, which is free by now.
        spectra = np.abs(self._spectra[:rows], out=self._tapered[:rows, : self._spectra.shape[1]])
        spectra = spectra.reshape(len(frames), BIN_HZ, -1)
        power = np.einsum("sfb,sfb->sb", spectra, spectra)
        parts = np.add.reduceat(power, self._edge_bins, axis=1)
        spill = power[:, self._edge_bins] * self._below
        parts -= spill
        parts[:, :-1] += spill[:, 1:]
        parts[:, 0] = parts.sum(axis=1)
        return list(map(Second, np.maximum(parts[:, :-1], 0), power[:, :LOW_BINS].copy()))


@functools.lru_cache(maxsize=2)
def level_meter(sample_rate: int) -> LevelMeter:
    return LevelMeter(sample_rate)


def percentile(values: ArrayLike, percent: float) -> Floats:
    """`np.percentile` along the first axis. NumPy's own loads its masked arrays: a megabyte of a buoy's memory."""
    ranked = np.sort(values, axis=0)
    part, whole = math.modf(percent / 100 * (len(ranked) - 1))
    return np.asarray((1 - part) * ranked[int(whole)] + part * ranked[math.ceil(whole + part)], np.float64)


def by_band(values: Iterable[T]) -> dict[str, T]:
    """The values keyed by their bands' names, from the lowest band up."""
    return dict(zip(map(str, BANDS_HZ), values, strict=False))


def stacked(rows: Sequence[Powers]) -> Powers:
    """`[rows, 1 + bands]`, over the bands that all rows have: a card may come back at another rate."""
    width = min(map(len, rows))
    return np.array([row[:width] for row in rows])


def mains_hum(low_spectrum: Powers) -> tuple[int, float]:
    """The mains frequency whose harmonics stand out most, and by how many dB its second strongest one does.

    A single line may be a ship's, so the strongest harmonic counts for 10 dB less than it has.
    """
    levels = decibels(low_spectrum)
    found = []
    for mains_hz in MAINS_HZ:
        lines = np.array([harmonic * mains_hz // BIN_HZ for harmonic in range(1, HUM_HARMONICS + 1)])
        beside = percentile(levels[np.add.outer([-6, -5, -4, -3, 3, 4, 5, 6], lines)], 50)
        *_, second, first = np.sort(levels[lines] - beside)
        found.append((float(max(second, first - 10)), mains_hz))
    clear_db, mains_hz = max(found)
    return mains_hz, clear_db

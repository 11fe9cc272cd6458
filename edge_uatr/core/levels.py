"""Sound levels, measured second by second from the audio as it was recorded. They do not depend on any model."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_uatr.core import Floats, Samples
from edge_uatr.core.spectra import BIN_HZ, FRAMES_PER_S, Spectra, quarter_seconds

Powers = NDArray[np.float32]
"""Powers are mean squares of the samples. A signal that stays at full scale throughout has a power of 1."""

Unit = Literal["dBFS", "dB re 1 uPa"]

BANDS_HZ = (
    *(25, 31.5, 40, 50, 63, 80, 100, 125, 160, 200, 250, 315, 400, 500, 630, 800, 1000),
    *(1250, 1600, 2000, 2500, 3150, 4000, 5000, 6300, 8000, 10000, 12500, 16000, 20000),
)
"""The decidecade bands by their nominal centres. Band `i` is really centred on 10 ** ((i + 14) / 10) Hz."""
SHIPPING_BANDS = ("63", "125")
"""Europe's marine strategy monitors shipping noise in these two bands."""

SHIPPING_POWERS = [0, *(1 + BANDS_HZ.index(int(hz)) for hz in SHIPPING_BANDS)]
"""These are the indices in `Second.powers` of the broadband power and of the 63 Hz and 125 Hz bands."""

Response = tuple[tuple[float, float], ...]
"""A hydrophone's response is pairs of a frequency in Hz, ascending, and a sensitivity in dB.

The sensitivities are relative to the one at which the hydrophone was calibrated.
"""

BROADBAND_FROM_HZ = 10
"""The broadband level covers everything from this frequency up to half the sample rate."""
LOW_BINS = 100
"""Each second keeps this many of its lowest FFT bins, which reach 400 Hz, so that mains hum can be found in them."""
MAINS_HZ = (50, 60)
HUM_HARMONICS = 6
"""Hum is sought in this many harmonics of the mains frequency, the fundamental included."""


class Second(NamedTuple):
    """The sound levels of one second of audio."""

    powers: Powers
    """The powers `[1 + bands]` are the broadband one, then each band that lies wholly below half the sample rate."""
    low_spectrum: Powers
    """The powers `[LOW_BINS]` of the lowest FFT bins, each of which is `BIN_HZ` wide."""


class Scale(NamedTuple):
    """Turns powers into levels: in dB re 1 uPa if the level of a full-scale sample is known, else in dBFS."""

    full_scale_db: float | None = None
    response_db: Response = ()
    """The `LevelMeter` has already corrected for the response. The scale keeps it only to describe the calibration."""

    @property
    def unit(self) -> Unit:
        return "dBFS" if self.full_scale_db is None else "dB re 1 uPa"

    def __call__(self, powers: ArrayLike) -> list[float]:
        levels: list[float] = np.round(self.decibels(powers), 1).tolist()
        return levels

    def decibels(self, powers: ArrayLike) -> Floats:
        return decibels(powers) + (self.full_scale_db or 0)

    def in_words(self) -> str:
        words = "uncalibrated" if self.full_scale_db is None else f"full scale {self.full_scale_db:g} dB"
        response = ", ".join(f"{db:+g} dB at {hz:g} Hz" for hz, db in self.response_db)
        return f"{words}, response {response}" if response else words


def response_at(hz: ArrayLike, response_db: Response) -> Floats:
    """Return the hydrophone's response in dB at these frequencies.

    Between the known frequencies the response is linear in log frequency, and beyond them it is flat.
    """
    known_hz, known_db = np.transpose(response_db or [(1.0, 0.0)])
    return np.asarray(np.interp(np.log(np.maximum(hz, 1)), np.log(known_hz), known_db))


def decibels(powers: ArrayLike) -> NDArray[np.float64]:
    return 10 * np.log10(np.asarray(powers, np.float64) + 1e-20)


class LevelMeter:
    """Measures broadband and decidecade levels, corrected for a hydrophone's response. Threads may share one."""

    def __init__(self, sample_rate: int, response_db: Response = ()) -> None:
        self._transform = quarter_seconds(sample_rate)
        bins_hz = np.fft.rfftfreq(self._transform.frame, 1 / sample_rate)
        self._gains = (10 ** (-response_at(bins_hz, response_db) / 10)).astype(np.float32) if response_db else None
        edges_hz = 10 ** ((np.arange(len(BANDS_HZ) + 1) + 13.5) / 10)
        edges_hz = np.r_[BROADBAND_FROM_HZ, edges_hz[edges_hz < sample_rate / 2 - BIN_HZ]]
        # An edge falls inside a bin, which is shared between the bands on either side of it.
        below, bins = np.modf(edges_hz * self._transform.frame / sample_rate + 0.5)
        self._edge_bins, self._below = bins.astype(int), below.astype(np.float32)

    def measure(self, samples: Samples) -> list[Second]:
        """Return the levels of each second of `samples`, which must hold a whole number of seconds."""
        return self.measure_spectra(self._transform(samples))

    def measure_spectra(self, spectra: Spectra) -> list[Second]:
        parts = spectra.view(np.float32).reshape(-1, FRAMES_PER_S, 2 * spectra.shape[1])
        squares = np.einsum("sfb,sfb->sb", parts, parts)
        power = squares[:, ::2] + squares[:, 1::2]
        if self._gains is not None:
            power *= self._gains
        bands = np.add.reduceat(power, self._edge_bins, axis=1)
        spill = power[:, self._edge_bins] * self._below
        bands -= spill
        bands[:, :-1] += spill[:, 1:]
        bands[:, 0] = bands.sum(axis=1)
        scale = np.float32(2 / FRAMES_PER_S)
        return list(map(Second, scale * np.maximum(bands[:, :-1], 0), scale * power[:, :LOW_BINS], strict=True))


@functools.lru_cache(maxsize=2)
def level_meter(sample_rate: int, response_db: Response = ()) -> LevelMeter:
    return LevelMeter(sample_rate, response_db)


def percentile(values: ArrayLike, percent: float) -> Floats:
    """Do what `np.percentile` does along the first axis.

    NumPy's own function imports `numpy.ma`, which would cost a megabyte of a buoy's memory.
    """
    ranked = np.sort(values, axis=0)
    part, whole = math.modf(percent / 100 * (len(ranked) - 1))
    return np.asarray((1 - part) * ranked[int(whole)] + part * ranked[math.ceil(whole + part)], np.float64)


def by_band[T](values: Iterable[T]) -> dict[str, T]:
    """Return the values keyed by the names of the decidecade bands, from the lowest band up."""
    return dict(zip(map(str, BANDS_HZ), values, strict=False))


def stacked[F: (np.float32, np.float64)](rows: Sequence[NDArray[F]]) -> NDArray[F]:
    """Stack rows of levels into one array, keeping only the bands that all the rows have.

    Rows can differ in length because a sound card may be reopened at another sample rate.
    """
    width = min(map(len, rows))
    return np.array([row[:width] for row in rows])


def mains_hum(low_spectrum: Powers) -> tuple[int, float]:
    """Return the mains frequency whose harmonics stand out most from the bins beside them, and by how many dB.

    A single line may be a ship's. So the figure is that of the second strongest harmonic, or that of the strongest less
    10 dB, whichever is higher.
    """
    levels = decibels(low_spectrum)
    found = []
    for mains_hz in MAINS_HZ:
        # A harmonic lies in one bin, or halfway between two.
        lines, halves = np.divmod(mains_hz * np.arange(1, HUM_HARMONICS + 1), BIN_HZ)
        beside = percentile(levels[np.add.outer([-6, -5, -4, -3, 4, 5, 6, 7], lines)], 50)
        own = decibels(low_spectrum[lines] + np.where(halves, low_spectrum[lines + 1], 0))
        *_, second, first = np.sort(own - beside)
        found.append((float(max(second, first - 10)), mains_hz))
    clear_db, mains_hz = max(found)
    return mains_hz, clear_db

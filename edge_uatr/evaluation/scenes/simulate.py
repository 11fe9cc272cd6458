"""Simulated sounds. It needs only NumPy."""

import functools
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Floats, Samples
from edge_uatr.evaluation.scenes.water import HZ, RATE, Random

SPECTRA = Path(__file__).with_name("spectra.json")
SPECTRUM_HZ = np.geomspace(100, 100 + RATE / 2, 320) - 100


@functools.cache
def spectra() -> dict[str, list[float]]:
    """Long-term spectra of real recordings in dB at `SPECTRUM_HZ`, from benchmarks/measure_spectra.py."""
    return msgspec.json.decode(SPECTRA.read_bytes(), type=dict[str, list[float]])


def sound(name: str, seconds: float, rng: Random) -> Samples:
    """Noise of unit power with the spectrum of `sea`, `cargo`, `passenger`, `tanker` or `tug`."""
    return noise(np.interp(HZ, SPECTRUM_HZ, spectra()[name]), seconds, rng)


def noise(levels_db: Floats, seconds: float, rng: Random) -> Samples:
    """Noise of unit power, with these levels in the cells of `HZ`."""
    return unit(filtered(rng.standard_normal(round(seconds * RATE)), levels_db))


def filtered(samples: NDArray[np.floating], gains_db: Floats) -> Samples:
    gains = 10 ** (np.interp(np.fft.rfftfreq(len(samples), 1 / RATE), HZ, gains_db) / 20)
    return np.fft.irfft(np.fft.rfft(samples) * gains, len(samples)).astype(np.float32)


def unit(samples: NDArray[np.floating]) -> Samples:
    """Without DC, and with a power of 1."""
    scaled: Samples = ((samples - samples.mean()) / (samples.std() + 1e-20)).astype(np.float32)
    return scaled


def looped(samples: Samples, seconds: float) -> Samples:
    """Played forwards and backwards in turn, for this long."""
    count = round(seconds * RATE)
    return np.pad(samples[:count], (0, max(0, count - len(samples))), "reflect")

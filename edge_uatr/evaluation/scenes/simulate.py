"""Simulated audio, and scenes of ships passing. It needs nothing but NumPy."""

import functools
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Samples

RATE = 16_000
SPECTRA = Path(__file__).with_name("spectra.json")
SPECTRUM_HZ = np.geomspace(100, 100 + RATE / 2, 320) - 100
FAINTEST_DB = -20.0

Random = np.random.Generator


@functools.cache
def spectra() -> dict[str, list[float]]:
    """Long-term spectra of real recordings in dB at `SPECTRUM_HZ`, from benchmarks/measure_spectra.py."""
    return msgspec.json.decode(SPECTRA.read_bytes(), type=dict[str, list[float]])


def sound(name: str, seconds: float, rng: Random) -> Samples:
    """Noise of unit power with the spectrum of `sea`, `cargo`, `passenger`, `tanker` or `tug`."""
    count = round(seconds * RATE)
    gains = 10 ** (np.interp(np.fft.rfftfreq(count, 1 / RATE), SPECTRUM_HZ, spectra()[name]) / 20)
    return unit(np.fft.irfft(np.fft.rfft(rng.standard_normal(count)) * gains, count))


def unit(samples: NDArray[np.floating]) -> Samples:
    """Without DC, and with a power of 1."""
    scaled: Samples = ((samples - samples.mean()) / (samples.std() + 1e-20)).astype(np.float32)
    return scaled


def looped(samples: Samples, seconds: float) -> Samples:
    """Played forwards and backwards in turn, for this long."""
    count = round(seconds * RATE)
    return np.pad(samples[:count], (0, max(0, count - len(samples))), "reflect")


def passing(ship: Samples, loudest_db: float) -> Samples:
    """A ship of unit power that rises evenly in dB from far below a sea of unit power, and falls away again."""
    nearness = 1 - np.abs(np.linspace(-1, 1, len(ship), dtype=np.float32))
    levels_db = FAINTEST_DB + (loudest_db - FAINTEST_DB) * np.minimum(1, 1.5 * nearness)
    return np.asarray(ship * 10 ** (levels_db / 20))


def demo_scene() -> Samples:
    """Five simulated minutes: the sea, and a tanker and a tug that pass."""
    rng = np.random.default_rng(0)
    scene = sound("sea", 300, rng)
    for name, start_s in (("tanker", 5), ("tug", 170)):
        ship = passing(sound(name, 100, rng), 25)
        scene[start_s * RATE : start_s * RATE + len(ship)] += ship
    return 0.001 * scene

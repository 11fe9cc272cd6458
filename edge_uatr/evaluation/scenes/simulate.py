"""Simulated sounds of the sea, ships, small boats and mains hum. This module needs neither SciPy nor PyTorch."""

import functools
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Floats, Samples
from edge_uatr.evaluation.scenes.water import HZ, RATE, Random, log_uniform, wander

SPECTRA = Path(__file__).with_name("spectra.json")
SPECTRUM_HZ = np.geomspace(100, 100 + RATE / 2, 320) - 100
"""The spectra in `SPECTRA` are given at these frequencies, which lie closer together at the low end."""


@functools.cache
def spectra() -> dict[str, list[float]]:
    """Return the long-term spectra of real recordings, in dB at `SPECTRUM_HZ`. benchmarks/measure_spectra.py makes
    them.
    """
    return msgspec.json.decode(SPECTRA.read_bytes(), type=dict[str, list[float]])


def sound(name: str, seconds: float, rng: Random) -> Samples:
    """Return noise of unit power with the spectrum of `sea`, `cargo`, `passenger`, `tanker` or `tug`."""
    return noise(np.interp(HZ, SPECTRUM_HZ, spectra()[name]), seconds, rng)


def noise(levels_db: Floats, seconds: float, rng: Random) -> Samples:
    """Return noise of unit power whose spectrum has these levels at the frequencies in `HZ`."""
    return unit(filtered(rng.standard_normal(round(seconds * RATE)), levels_db))


def hum(rng: Random) -> Samples:
    """Return two seconds of mains hum, at 50 or 60 Hz with harmonics."""
    phases, slope = 2 * np.pi * rng.choice([50, 60]) * np.arange(2 * RATE) / RATE, rng.uniform(0.5, 1.5)
    return unit(np.sum([np.sin(n * phases + n) / n**slope for n in range(1, rng.integers(3, 16))], axis=0))


def outboard(rng: Random, seconds: int = 40) -> Samples:
    """Return the sound of a small boat with an outboard motor, whose throttle is moved now and then.

    Each turn of the crankshaft gives the same uneven bangs, the gears whine, and the cavitation beats with the blades.
    No code here is shared with the trainer's made-up boats.
    """
    throttle = np.exp(wander(rng, seconds, rng.uniform(0.005, 0.12), rng.uniform(4, 20)))
    turns = np.interp(np.arange(seconds * RATE) / RATE, np.arange(len(throttle)), throttle).cumsum()
    turns *= rng.uniform(1500, 5800) / 60 / RATE
    orders = np.arange(1, 50)
    sizes = rng.lognormal(0, 0.6, len(orders)) / orders ** rng.uniform(0.2, 1)
    sizes[orders % rng.integers(2, 5) == 0] *= 3
    one_turn = np.fft.irfft(np.r_[0, sizes * np.exp(2j * np.pi * rng.random(len(orders)))], 8192)
    engine = unit(one_turn[(turns % 1 * len(one_turn)).astype(int)])
    whine = np.sin(2 * np.pi * rng.integers(12, 16) * turns)
    hump_db = -rng.uniform(2, 6) * np.abs(np.log2(HZ / log_uniform(rng, 300, 3000)))
    blades = 1 + rng.uniform(0.1, 0.5) * np.sin(2 * np.pi * 3 * turns / rng.uniform(1.8, 2.4))
    cavitation = noise(hump_db, seconds, rng) * blades
    return unit(cavitation + log_uniform(rng, 0.25, 2) * engine + log_uniform(rng, 0.03, 0.5) * whine)


def filtered(samples: NDArray[np.floating], gains_db: Floats) -> Samples:
    """Filter the samples with these gains, which are given at the frequencies in `HZ`."""
    gains = 10 ** (np.interp(np.fft.rfftfreq(len(samples), 1 / RATE), HZ, gains_db) / 20)
    return np.fft.irfft(np.fft.rfft(samples) * gains, len(samples)).astype(np.float32)


def unit(samples: NDArray[np.floating]) -> Samples:
    """Return the samples with their DC removed, scaled to a power of 1."""
    scaled: Samples = ((samples - samples.mean()) / (samples.std() + 1e-20)).astype(np.float32)
    return scaled


def looped(samples: Samples, seconds: float) -> Samples:
    """Return this many seconds of audio, made by playing the samples forwards and backwards in turn."""
    count = round(seconds * RATE)
    return np.pad(samples[:count], (0, max(0, count - len(samples))), "reflect")

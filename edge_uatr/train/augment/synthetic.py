"""Makes up the noises that fool a classifier at sea, and the sounds that machinery adds to a ship.

The noises have arbitrary levels, so the caller must scale them.
"""

import numpy as np
from numpy.typing import NDArray

from edge_uatr.evaluation.scenes.water import log_uniform
from edge_uatr.train.augment.spectral import ClipSpectra, Curve, Random, Sound, chance, wiggle


def hum(spectra: ClipSpectra, rng: Random) -> Sound:
    """Make up mains hum, which may be anything from a bare fundamental to a rectifier's buzz."""
    harmonics = np.arange(1, 1 + round(log_uniform(rng, 1, 80)))
    levels_db = -rng.uniform(0, 1.8) * 20 * np.log10(harmonics) + rng.normal(0, rng.uniform(0, 5), len(harmonics))
    if chance(rng, 0.4):
        levels_db[rng.integers(2) if chance(rng, 0.3) else 1 :: 2] -= rng.uniform(10, 50)
    mains_hz = rng.choice([50, 60]) * rng.normal(1, 0.003)
    return tones(spectra, rng, mains_hz * harmonics, levels_db)


def regulator(spectra: ClipSpectra, rng: Random) -> Sound:
    """Make up interference from a switching regulator or a clock: a few high tones, unrelated or harmonic."""
    count = rng.integers(1, 9)
    if chance(rng, 0.5):
        hz = log_uniform(rng, 300, 4000) * np.arange(1, count + 1)
    else:
        hz = np.array([log_uniform(rng, 300, 7800) for _ in range(count)])
    return tones(spectra, rng, hz, rng.normal(0, 5, count), width_bins=round(log_uniform(rng, 1, 30)))


def flow(spectra: ClipSpectra, rng: Random) -> Sound:
    """Make up the noise of a current past the hydrophone: a gusting rumble, sometimes with a strumming cable's note."""
    curve = -rng.uniform(8, 25) * np.log10(1 + (spectra.hz / log_uniform(rng, 8, 90)) ** 2)
    if chance(rng, 0.3):
        curve += 15 * np.exp(-(((spectra.hz - rng.uniform(4, 25)) / 1.5) ** 2))
    return spectra.modulated(spectra.noise(rng, curve), _gusts(rng, rng.uniform(1, 7)))


def clanks(spectra: ClipSpectra, rng: Random) -> Sound:
    """Make up a few ringing blows, as from a mooring chain or a knock on the hull."""
    seconds = np.arange(spectra.rate // 2, dtype=np.float32) / spectra.rate
    blow = np.zeros_like(seconds)
    for _ in range(rng.integers(1, 6)):
        decay = np.exp(-seconds / log_uniform(rng, 0.003, 0.12))
        blow += rng.random() * decay * np.sin(2 * np.pi * log_uniform(rng, 60, 5000) * seconds)
    samples = np.zeros(spectra.length, np.float32)
    for start in rng.integers(spectra.length - len(blow), size=round(log_uniform(rng, 1, 12))):
        samples[start : start + len(blow)] += rng.uniform(0.2, 1) * blow
    return spectra.from_samples(samples)


def weather(spectra: ClipSpectra, rng: Random) -> Sound:
    """Make up wind, surf, rain or a preamplifier's hiss, as steady or gusting noise with a random smooth spectrum."""
    curve = rng.uniform(-9, 4) * spectra.octaves + rng.uniform(0, 7) * wiggle(rng, int(rng.integers(3, 9)))
    if chance(rng, 0.45):
        # Wind on a structure makes a broad hump, which falls away on both sides.
        above = np.log2(spectra.hz / log_uniform(rng, 80, 900))
        curve = -np.where(above > 0, rng.uniform(5, 16), rng.uniform(0, 10)) * (np.hypot(above, 0.7) - 0.7)
        curve = np.logaddexp(curve / 4.34, -rng.uniform(20, 70) / 4.34) * 4.34
    curve += rng.uniform(0, 3) * wiggle(rng, int(rng.integers(6, 70)))
    sound = spectra.noise(rng, curve)
    if chance(rng, 0.35):
        return sound
    sound = spectra.modulated(sound, _gusts(rng, rng.uniform(1, 5)))
    if chance(rng, 0.5):
        hiss = spectra.noise(rng, rng.uniform(-4, 1) * spectra.octaves)
        return sound + spectra.at_loudness(hiss, spectra.loudness_db(sound) + rng.uniform(-12, 4))
    return sound


def chorus(spectra: ClipSpectra, rng: Random) -> Sound:
    """Make up a chorus of fish or shrimp: a hump or two of noise that crackles or pulses, over a smooth sea."""
    sea = rng.uniform(-7, 0) * spectra.octaves
    humps = [
        rng.uniform(6, 30) * np.exp(-((np.log2(spectra.hz / log_uniform(rng, 90, 5000)) / rng.uniform(0.2, 1.2)) ** 2))
        for _ in range(rng.integers(1, 3))
    ]
    voices = spectra.noise(rng, sea + np.max(humps, axis=0))
    pulses = 10 ** (rng.uniform(0, 7) * wiggle(rng, round(log_uniform(rng, 6, 400)), 2048) / 20)
    return spectra.modulated(voices, pulses) + spectra.noise(rng, sea)


def signature(spectra: ClipSpectra, rng: Random) -> Curve:
    """Make up a curve by which one ship's spectrum differs from another's.

    The curve varies at every scale, and most at the lowest frequencies.
    """
    scales = ((3, 8, 3.0), (8, 24, 2.2), (24, 70, 1.8), (70, 200, 1.5))
    curve = sum(rng.uniform(0, most_db) * wiggle(rng, int(rng.integers(low, high))) for low, high, most_db in scales)
    return np.asarray(curve * (0.8 + 1.2 / (1 + spectra.hz / 150)))


def machinery(spectra: ClipSpectra, rng: Random, beside: Curve) -> Sound:
    """Make up the spectral lines of shafts, cylinders and gears, which stand clear of the broadband levels `beside`."""
    families = [log_uniform(rng, 5, 120) * np.arange(1, rng.integers(4, 40)) for _ in range(rng.integers(1, 4))]
    hz = np.concatenate([*families, [log_uniform(rng, 20, 3000) for _ in range(rng.integers(0, 10))]])
    clear_db = rng.uniform(8, 22) + rng.normal(0, 6, len(hz)) + 4 * np.log10(1 + hz / 300)
    return tones(spectra, rng, hz, np.interp(hz, spectra.hz, beside) + clear_db, int(rng.integers(1, 5)))


def propeller(spectra: ClipSpectra, rng: Random) -> NDArray[np.float64]:
    """Make up an amplitude envelope for cavitation that beats at a propeller's blade rate."""
    turns = np.linspace(0, 2 * np.pi * spectra.length / spectra.rate, 512) * log_uniform(rng, 1.5, 15)
    return 1 + rng.uniform(0.1, 0.5) * np.sin(turns + rng.uniform(0, 7))


def surface_echo(spectra: ClipSpectra, rng: Random) -> Curve:
    """Make up the comb filter that an echo off the surface lays over a nearby ship (Lloyd's mirror)."""
    strength = rng.uniform(0.1, 0.6) * np.exp(-spectra.hz / log_uniform(rng, 800, 8000))
    phase = 2 * np.pi * spectra.hz / log_uniform(rng, 80, 1500) + rng.uniform(0, 7)
    return np.asarray(10 * np.log10(1 + strength**2 - 2 * strength * np.cos(phase)))


def _gusts(rng: Random, depth_db: float) -> NDArray[np.float64]:
    return np.asarray(10 ** (depth_db * wiggle(rng, round(log_uniform(rng, 2, 30)), 2048) / 20))


def tones(
    spectra: ClipSpectra, rng: Random, hz: NDArray[np.floating], levels_db: NDArray[np.float64], width_bins: int = 1
) -> Sound:
    """Make steady tones at these frequencies and levels, with random phases."""
    bins = np.round(hz / spectra.bin_hz).astype(int)[:, None] + np.arange(width_bins)
    values = 10 ** (levels_db[:, None] / 20) * np.exp(2j * np.pi * rng.random(bins.shape)) / width_bins**0.5
    sound = np.zeros(spectra.bins, np.complex64)
    sound[bins[bins < spectra.bins]] = values[bins < spectra.bins]
    return sound

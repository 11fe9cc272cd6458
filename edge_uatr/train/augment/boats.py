"""Makes up the sounds of boats, as varied as real ones.

Few recordings of small craft exist, yet small craft matter, because they are the vessels that carry no AIS.
"""

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.evaluation.scenes.water import log_uniform
from edge_uatr.train.augment import synthetic
from edge_uatr.train.augment.spectral import ClipSpectra, Curve, Random, Sound, chance, wiggle

COURSE_POINTS = 64
"""A change over the length of a clip, such as that of an engine's speed, is given at this many moments."""
HUM_HZ = np.array([25, 30, 50, 60, 100, 120])
"""A shaft at one of these rates would have the harmonics of mains hum, which is no ship."""


def boat(spectra: ClipSpectra, rng: Random) -> Sound:
    """Make up a boat, as an engine's harmonics over a hump of cavitation noise.

    An outboard's harmonics are wide apart, and reach high frequencies.
    """
    is_outboard, is_near = chance(rng, 0.7), chance(rng, 0.6)
    curve = _cavitation_db(spectra, rng, is_outboard)
    cavitation = spectra.modulated(spectra.noise(rng, curve), synthetic.propeller(spectra, rng))
    # Close by, cavitation can bury the engine's lines. The changing echoes then tell a boat from rain.
    lines = _engine(spectra, rng, is_outboard, curve + rng.uniform(4 if is_near else 12, 26))
    if chance(rng, 0.35):
        lines = lines + _whine(spectra, rng, curve)
    sound = cavitation + spectra.wavering(lines, _throttle(rng))
    if not is_outboard:
        sound = sound + synthetic.machinery(spectra, rng, curve + 3)
    if is_near:
        sound = passing(spectra, rng, sound)
    if chance(rng, 0.3):
        # A small hull slams into the waves, and its propeller comes in and out of clear water.
        slams_db = rng.uniform(0.5, 3) * wiggle(rng, int(rng.integers(3, 16)), 512)
        sound = spectra.modulated(sound, 10 ** (slams_db / 20))
    return sound


def passing(spectra: ClipSpectra, rng: Random, sound: Sound) -> Sound:
    """Add echoes off the surface and the sea floor, as from a moving source.

    The delays change over the clip, so the echoes' combs bend in the spectrogram.
    """
    moments = np.linspace(-1, 1, COURSE_POINTS)
    nearing = rng.choice([-1, 1]) * log_uniform(rng, 0.01, 0.3)
    stretch = np.exp(nearing * (moments + rng.uniform(-0.6, 0.6) * moments**2))
    echoes = [
        (rng.choice([-1, 1]) * rng.uniform(0.3, 0.8), log_uniform(rng, 0.0007, 0.014) * stretch)
        for _ in range(rng.integers(1, 4))
    ]
    return spectra.echoed(sound, echoes)


def _cavitation_db(spectra: ClipSpectra, rng: Random, is_outboard: bool) -> Curve:
    above = np.log2(spectra.hz / (log_uniform(rng, 150, 5000) if is_outboard else log_uniform(rng, 35, 300)))
    curve = -np.where(above > 0, rng.uniform(1, 9), rng.uniform(1, 10)) * (np.hypot(above, 0.7) - 0.7)
    if chance(rng, 0.3):
        # Shallow water carries nothing below its cut-off frequency.
        curve -= np.minimum(30, rng.uniform(8, 25) * np.maximum(0, np.log2(log_uniform(rng, 60, 400) / spectra.hz)))
    return np.asarray(curve + rng.uniform(0, 1.2) * synthetic.signature(spectra, rng))


def _engine(spectra: ClipSpectra, rng: Random, is_outboard: bool, levels_db: Curve) -> Sound:
    """Make up the harmonics of an engine's shaft, of which those of the firing rate are the strongest."""
    while True:
        shaft_hz = log_uniform(rng, 12, 170) if is_outboard else log_uniform(rng, 6, 55)
        if np.abs(shaft_hz / HUM_HZ - 1).min() > 0.025:
            break
    hz = shaft_hz * np.arange(1, max(6, log_uniform(rng, 500, 6000) / shaft_hz))
    uneven_db = rng.normal(0, rng.uniform(3, 7), len(hz)) + 6 * np.log10(1 + hz / 500)
    uneven_db[rng.integers(3) :: rng.integers(2, 7)] += rng.uniform(0, 10)
    return synthetic.tones(spectra, rng, hz, np.interp(hz, spectra.hz, levels_db) + uneven_db)


def _whine(spectra: ClipSpectra, rng: Random, beside_db: Curve) -> Sound:
    """Make up the whine of gears or of a singing propeller: a strong high tone, with a few harmonics and sidebands."""
    harmonics_hz = log_uniform(rng, 350, 3500) * np.arange(1, rng.integers(2, 5))
    hz = np.add.outer(harmonics_hz, log_uniform(rng, 15, 90) * np.array([-1, 0, 1])).ravel()
    clear_db = rng.uniform(24, 42) + np.tile([-12, 0, -12], len(harmonics_hz)) + rng.normal(0, 4, len(hz))
    return synthetic.tones(spectra, rng, hz, np.interp(hz, spectra.hz, beside_db) + clear_db)


def _throttle(rng: Random) -> Floats:
    """Make up an engine's speed over the clip, as shares above its mean.

    The speed always wanders a little, and sometimes the throttle is moved.
    """
    change = log_uniform(rng, 0.0005, 0.02) * wiggle(rng, int(rng.integers(3, 12)), COURSE_POINTS)
    if chance(rng, 0.3):
        moments = np.linspace(-1, 1, COURSE_POINTS) - rng.uniform(-0.7, 0.7)
        change += rng.choice([-1, 1]) * log_uniform(rng, 0.015, 0.2) * np.tanh(moments * log_uniform(rng, 0.7, 5))
    return np.asarray(change - change.mean())

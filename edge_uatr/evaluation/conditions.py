"""Changes that other equipment or another site might make to a recording, for testing how well a model copes.

No code here is shared with the trainer's augmentation.
"""

from collections.abc import Callable

import numpy as np
import scipy.signal
import soxr

from edge_uatr.core import Samples
from edge_uatr.evaluation.scenes.simulate import unit
from edge_uatr.evaluation.scenes.sounds import Sea
from edge_uatr.evaluation.scenes.water import RATE

Condition = Callable[[Samples, Sea], tuple[Samples, int]]
"""A condition takes audio at `RATE` and a source of sea noise, and returns the changed audio and its sample rate."""


def _gain(decibels: float) -> Condition:
    return lambda samples, _: (samples * 10 ** (decibels / 20), RATE)


def _high_pass(hz: float, order: int) -> Condition:
    sections = scipy.signal.butter(order, hz, "highpass", fs=RATE, output="sos")

    def filtered(samples: Samples, _: Sea) -> tuple[Samples, int]:
        return scipy.signal.sosfilt(sections, samples - samples.mean()).astype(np.float32), RATE

    return filtered


def _sampled_at(rate: int) -> Condition:
    return lambda samples, _: (soxr.resample(samples, RATE, rate), rate)


def _tones(amplitudes: dict[int, float]) -> Condition:
    """Return a condition that adds tones, given as amplitudes by Hz. Together they are as loud as the recording."""
    second = sum(size * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE + hz) for hz, size in amplitudes.items())
    return lambda samples, _: (samples + samples.std() * np.resize(unit(np.asarray(second)), len(samples)), RATE)


def _in_sea(above_db: float) -> Condition:
    """Return a condition that adds sea noise, so that the recording is `above_db` louder than the sea."""
    return lambda samples, sea: (samples + samples.std() * 10 ** (-above_db / 20) * sea(len(samples) / RATE), RATE)


CONDITIONS: dict[str, Condition] = {
    "unchanged": _gain(0),
    "gain -20 dB": _gain(-20),
    "gain +20 dB": _gain(20),
    "100 Hz high-pass": _high_pass(100, 1),
    "steep 300 Hz high-pass": _high_pass(300, 4),
    "sampled at 8 kHz": _sampled_at(8000),
    "60 Hz hum": _tones({60 * harmonic: 1 / harmonic for harmonic in range(1, 11)}),
    "regulator tones": _tones({1870: 1, 3740: 0.5, 5610: 0.3}),
    "10 dB above the sea": _in_sea(10),
    "level with the sea": _in_sea(0),
    "10 dB below the sea": _in_sea(-10),
}

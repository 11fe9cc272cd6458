"""Made-up hydrophones and sea floors, as gains by mel band. They are cheap, so each use of a scene draws a new one."""

import functools

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Floats
from edge_uatr.core.frontend import mel_edges_hz
from edge_uatr.core.manifest import FrontEndSettings
from edge_uatr.evaluation.scenes.water import log_uniform
from edge_uatr.train.augment.spectral import Curve, Random, chance, wiggle

BANK_SIZE = 1024
"""This many random responses of each kind (ripple, hydrophone and sea floor) are made in advance."""
STEP_HZ = 4
"""A sea floor's response is worked out at this spacing, and then averaged into mel bands."""


class Sensors:
    """Draws random frequency responses `[count, bands]` in dB, from banks that are made once."""

    def __init__(self, settings: FrontEndSettings) -> None:
        edges_hz, rng = mel_edges_hz(settings), np.random.default_rng(0)
        hz = np.arange(1, settings.max_hz, STEP_HZ)
        triangles = np.array([np.interp(hz, edges_hz[i : i + 3], [0, 1, 0]) + 1e-12 for i in range(settings.n_mels)])
        triangles /= triangles.sum(axis=1, keepdims=True)
        self._ripples = np.array([_ripple(edges_hz[1:-1], rng) for _ in range(BANK_SIZE)])
        self._hydrophones = np.array([_hydrophone(edges_hz[1:-1], rng) for _ in range(BANK_SIZE)])
        self._floors = 20 * np.log10(np.array([_floor(hz, rng) for _ in range(BANK_SIZE)]) @ triangles.T)

    def mild(self, count: int, rng: Random) -> NDArray[np.float32]:
        """Draw small changes of response, such as a recalibration or another mooring might cause."""
        return np.asarray(rng.uniform(-0.6, 0.8, (count, 1)).clip(0) * rng.choice(self._ripples, count), np.float32)

    def wild(self, count: int, rng: Random) -> NDArray[np.float32]:
        """Draw large changes of response, each of which is a random hydrophone over a random sea floor."""
        banks = self._ripples, self._hydrophones, self._floors
        return np.asarray(sum(rng.choice(bank, count) for bank in banks), np.float32)


@functools.lru_cache(maxsize=2)
def sensors(settings: FrontEndSettings) -> Sensors:
    return Sensors(settings)


def butterworth_db(beyond: Floats, order: int) -> Curve:
    """Return a Butterworth filter's gain in dB.

    `beyond` is a frequency ratio: 1 at the corner, more in the stop band.
    """
    return np.asarray(np.maximum(-4.343 * np.logaddexp(0, 2 * order * np.log(beyond)), -140))


def _ripple(hz: Floats, rng: Random) -> Curve:
    tilt = rng.normal(0, 0.7) * np.log2(np.maximum(hz, 20) / 500)
    return np.asarray(tilt + 1.5 * wiggle(rng, int(rng.integers(3, 14)), len(hz)))


def _hydrophone(hz: Floats, rng: Random) -> Curve:
    """Make up a hydrophone's response in dB, from a tilt, up to two resonances, and often a high-pass filter."""
    curve = rng.normal(0, 1.2) * np.log2(np.maximum(hz, 20) / 500)
    for _ in range(rng.integers(3)):
        centre_hz, quality = log_uniform(rng, 300, 6500), log_uniform(rng, 1, 8)
        curve += 20 * np.log10(np.abs(1 + rng.uniform(0, 4) / (1 + 1j * quality * (hz / centre_hz - centre_hz / hz))))
    if chance(rng, 0.6):
        curve += np.maximum(-50, butterworth_db(log_uniform(rng, 30, 450) / hz, int(rng.integers(1, 4))))
    return np.asarray(curve)


def _floor(hz: Floats, rng: Random) -> Floats:
    """Make up a sea floor's effect, as the linear gain of a direct path with up to three echoes."""
    response = np.ones(len(hz), complex)
    for _ in range(rng.choice(4, p=[0.2, 0.25, 0.35, 0.2])):
        response += rng.uniform(-0.75, 0.75) * np.exp(-2j * np.pi * hz * log_uniform(rng, 0.0005, 0.02))
    return np.asarray(np.abs(response) + 0.02)

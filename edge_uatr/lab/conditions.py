"""What another deployment might do to the same sound. Nothing here is shared with the trainer's augmentation."""

from collections.abc import Callable, Sequence

import numpy as np
import soxr

from edge_uatr.core import Samples
from edge_uatr.core.manifest import BACKGROUND
from edge_uatr.lab import simulate
from edge_uatr.lab.dataset import Recording
from edge_uatr.lab.simulate import RATE, looped, unit

EXCERPT_S = 120

Sea = Callable[[float], Samples]
"""So many seconds of empty sea, at unit power."""
Condition = Callable[[Samples, Sea], tuple[Samples, int]]


def excerpt(recording: Recording, rate: int = RATE) -> Samples:
    """The start of a recording."""
    blocks: list[Samples] = []
    for block in recording.blocks():
        blocks.append(np.nan_to_num(block, nan=0, posinf=0, neginf=0))
        if sum(map(len, blocks)) >= EXCERPT_S * recording.sample_rate:
            break
    samples: Samples = soxr.resample(np.concatenate(blocks), recording.sample_rate, rate)
    return samples


class Seas:
    """Draws on the background recordings or, if there are none, simulates it."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings = [r for r in recordings if r.label == BACKGROUND and r.duration_s >= 3]

    def behind(self, ship: Recording) -> Sea:
        """Seeded by the audio, so that every model meets the same sea, in whatever order the work is done."""
        rng = np.random.default_rng([int(ship.fingerprint, 16), round(ship.start_s)])
        if not (seas := self._recordings):
            return lambda seconds: simulate.sound("sea", seconds, rng)
        return lambda seconds: unit(looped(excerpt(seas[rng.integers(len(seas))]), seconds))


def _gain(decibels: float) -> Condition:
    return lambda samples, _: (samples * 10 ** (decibels / 20), RATE)


def _high_pass(hz: float, order: int) -> Condition:
    def filtered(samples: Samples, _: Sea) -> tuple[Samples, int]:
        import scipy.signal  # It takes longer to import than `evaluate --quick` takes to run.

        sections = scipy.signal.butter(order, hz, "highpass", fs=RATE, output="sos")
        return scipy.signal.sosfilt(sections, samples - samples.mean()).astype(np.float32), RATE

    return filtered


def _sampled_at(rate: int) -> Condition:
    return lambda samples, _: (soxr.resample(samples, RATE, rate), rate)


def _tones(amplitudes: dict[int, float]) -> Condition:
    """As loud as the recording itself."""
    second = sum(size * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE + hz) for hz, size in amplitudes.items())
    return lambda samples, _: (samples + samples.std() * np.resize(unit(np.asarray(second)), len(samples)), RATE)


def _in_sea(above_db: float) -> Condition:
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

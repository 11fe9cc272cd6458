"""Simulating how sound travels through the water to a hydrophone. The audio is rendered a minute at a time.

This module needs neither SciPy nor PyTorch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Floats, Samples

RATE = 16_000
"""All simulated audio has this sample rate, in Hz."""
FRAME, HOP = RATE, RATE // 2
"""Audio is processed in frames of one second that overlap by half. Each FFT bin is therefore 1 Hz wide."""
FRAMES_PER_S = RATE // HOP
CELL_HZ = 4
"""A cell is a group of this many neighbouring FFT bins, which all get the same gain."""
HZ = np.arange(CELL_HZ / 2, RATE / 2, CELL_HZ, dtype=np.float32)
"""These are the centre frequencies of the cells. Every array of gains has one value for each."""
OCTAVES = np.log2(np.maximum(HZ, 20) / 500)
"""This gives each cell's distance from 500 Hz in octaves, for tilting a spectrum."""
IN_BAND = (HZ > 45) & (HZ < 3550)
"""This mask picks the band in which the levels of sources are measured and compared."""
SOUND_SPEED = 1480.0
"""Sound travels through sea water at this many metres per second."""
BLOCK_FRAMES = 120
"""This many frames, which make one minute, are rendered at a time."""

Random = np.random.Generator
Gains = NDArray[np.float32]
"""Gains are amplitude factors `[frames, cells]`, or anything that broadcasts to that shape."""

_TAPER = np.sin(np.pi * (np.arange(FRAME) + 0.5) / FRAME).astype(np.float32)


class Loop:
    """A clip that repeats for ever, kept as the spectra of its frames and scaled to unit power within `IN_BAND`.

    With `steady`, the clip's own slow changes of level are taken out.
    """

    def __init__(self, samples: Samples, steady: bool = False) -> None:
        samples = np.pad(samples - samples.mean(), (0, max(0, 2 * FRAME - len(samples))), "reflect")
        frames = np.lib.stride_tricks.sliding_window_view(samples, FRAME)[::HOP]
        spectra = np.fft.rfft(frames * _TAPER, norm="forward")[:, :-1].astype(np.complex64)
        self._spectra = spectra.reshape(len(frames), -1, CELL_HZ)
        powers = (np.abs(self._spectra[:, IN_BAND]) ** 2).sum(axis=(1, 2)) + 1e-30
        usual = np.convolve(np.pad(powers, 5, "edge"), np.full(11, 1 / 11), "valid") if steady else powers.mean()
        self._spectra /= np.sqrt(np.broadcast_to(usual, powers.shape), dtype=np.float32)[:, None, None]
        self.density = (np.abs(self._spectra) ** 2).sum(axis=2).mean(axis=0)
        """This is the clip's mean power in each cell."""

    def spectra(self, frames: NDArray[np.int_]) -> NDArray[np.complex64]:
        return self._spectra[frames % len(self._spectra)]


class Source(Protocol):
    """A looped sound, and the gains with which it reaches the hydrophone."""

    @property
    def loop(self) -> Loop: ...

    def gains(self, times_s: Floats) -> Gains | None:
        """Return the gains at these times, without fading, or None if the source is too faint to matter."""


def wander(rng: Random, seconds: float, spread_db: float, step_s: float) -> Floats:
    """Return a random level in dB for each second. The level drifts to a new random value every `step_s`."""
    knots = rng.normal(0, spread_db * 1.22, int(seconds / step_s) + 3)
    return np.asarray(np.interp(np.arange(int(seconds) + 2) / step_s + rng.random(), np.arange(len(knots)), knots))


def log_uniform(rng: Random, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def amplitude(decibels: Floats | float) -> Gains:
    return np.asarray(10 ** (np.asarray(decibels) / 20), np.float32)


@dataclass(frozen=True)
class Spread:
    """Sound from all around, such as wind or distant traffic, at a level in dB for each second."""

    loop: Loop
    levels_db: Floats

    def gains(self, times_s: Floats) -> Gains | None:
        levels_db = np.interp(times_s, np.arange(len(self.levels_db)), self.levels_db)
        return amplitude(levels_db)[:, None] if levels_db.max() > -25 else None


class Floor(NamedTuple):
    """The depth of the water, the hydrophone's height above the sea floor, and how well the floor reflects."""

    depth_m: float
    above_floor_m: float
    echo: float
    """The floor reflects this share of a sound's amplitude."""


@dataclass(frozen=True)
class Track:
    """A ship on a straight course.

    Its sound spreads spherically, and arrives by three paths: directly, off the surface and off the floor.
    """

    loop: Loop
    closest_s: float
    range_m: float
    speed_m_s: float
    peak_db: float
    """This is the level of the direct path at the closest approach."""
    draught_m: float
    floor: Floor

    def gains(self, times_s: Floats) -> Gains | None:
        across_m = np.hypot(self.range_m, self.speed_m_s * (times_s - self.closest_s))[:, None]
        depth_m, above_floor_m, floor_echo = self.floor
        direct_m = np.hypot(across_m, depth_m - self.draught_m)
        nearest_m = np.hypot(self.range_m, depth_m - self.draught_m)
        spreading = amplitude(self.peak_db) * nearest_m / direct_m
        if spreading.max() < 0.15:
            return None
        surface, floor = (
            np.float32(2 * np.pi * (np.hypot(across_m, image_m) - direct_m) / SOUND_SPEED) * HZ
            for image_m in (depth_m + self.draught_m, depth_m + 2 * above_floor_m - self.draught_m)
        )
        # Waves scatter the higher frequencies, so that the surface mirrors only the lower ones.
        surface_echo, echo = -0.55 * np.exp(-HZ / 2500), np.float32(floor_echo)
        power = 1 + surface_echo**2 + echo**2 + 2 * surface_echo * np.cos(surface) + 2 * echo * np.cos(floor)
        power += 2 * surface_echo * echo * np.cos(surface - floor)
        absorption = np.exp(np.float32((nearest_m - direct_m) / 1000) * (0.007 * (HZ / 1000) ** 1.5))
        return np.asarray(np.float32(spreading) * np.sqrt(np.maximum(power, 1e-4)) * absorption, np.float32)


class Fading:
    """A slow random drift of about `spread_db` in a source's level, with a smaller drift in its spectral tilt."""

    def __init__(self, rng: Random, seconds: float, spread_db: float) -> None:
        step_s = rng.uniform(8, 25)
        self._levels_db = [wander(rng, seconds, share * spread_db, step_s) for share in (1, 0.25)]

    def gains(self, times_s: Floats) -> Gains:
        whole, tilt = (db[times_s.astype(int), None].astype(np.float32) for db in self._levels_db)
        return np.asarray(np.exp((whole + tilt * OCTAVES) * np.float32(np.log(10) / 20)))


def render(sources: Sequence[tuple[Source, Fading]], sensor: Gains, seconds: float) -> Iterator[Samples]:
    """Yield the hydrophone's signal in blocks. A loop with a gain of 1 gives a power of about 1 within `IN_BAND`."""
    tail = np.zeros(HOP, np.float32)
    for first in range(0, round(seconds * FRAMES_PER_S), BLOCK_FRAMES):
        frames = np.arange(first, min(first + BLOCK_FRAMES, round(seconds * FRAMES_PER_S)))
        times_s, mixed = (frames + 1) / FRAMES_PER_S, np.zeros((len(frames), len(HZ), CELL_HZ), np.complex64)
        for source, fading in sources:
            if (gains := source.gains(times_s)) is not None:
                mixed += source.loop.spectra(frames) * (gains * fading.gains(times_s) * sensor)[..., None]
        halves = (np.fft.irfft(mixed.reshape(len(frames), -1), FRAME) * (FRAME / 2 * _TAPER)).reshape(-1, 2, HOP)
        halves[0, 0] += tail
        halves[1:, 0] += halves[:-1, 1]
        tail = halves[-1, 1]
        yield np.asarray(halves[:, 0].ravel(), np.float32)


def power_of(source: Source, sensor: Gains, times_s: Floats) -> Floats:
    """Return the power within `IN_BAND` that `render` gives one source at each of these times, ignoring its fading."""
    density = source.loop.density * sensor**2 * IN_BAND
    powers = []
    for part in np.array_split(times_s, max(1, len(times_s) // 30)):
        gains = source.gains(part)
        powers.append(np.zeros(len(part)) if gains is None else (gains**2 * density).sum(axis=1))
    return np.concatenate(powers)

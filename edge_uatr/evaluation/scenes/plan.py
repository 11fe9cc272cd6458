"""Planning simulated hours at sea from recordings: a site, its weather, its ships and its hydrophone."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import numpy as np

from edge_uatr.core import Floats, Samples
from edge_uatr.core.manifest import BACKGROUND
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.scenes import simulate, water
from edge_uatr.evaluation.scenes.sounds import excerpt
from edge_uatr.evaluation.scenes.water import (
    HZ,
    OCTAVES,
    RATE,
    Fading,
    Floor,
    Gains,
    Loop,
    Random,
    Spread,
    Track,
    log_uniform,
)

Site = Literal["open sea", "lane", "noisy site"]
SITES: tuple[Site, ...] = get_args(Site)

SEA_RMS = 0.0007
"""The quiet sea has this RMS level, which is as in DeepShip. The level matters to models that depend on gain."""
LONGEST_SCENE_S = 3 * 3600
"""The hours that are asked for are divided into scenes of at most this length."""
WEATHER_EVERY_S = 2400
"""On average, a temporary sound such as rain, wind or knocking begins once in this many seconds."""
FADING_DB = 1.5
"""A ship's level wanders at random by about this much."""
MADE_UP_BOAT_SHARE, SLOWEST_BOAT_S = 0.25, 60
"""Of the ships that fall by 3 dB within `SLOWEST_BOAT_S` of their peak, this share are simulated outboards."""


@dataclass(frozen=True)
class Scene:
    """All of the sound sources in one simulated stretch of time.

    Their levels are relative to the site's usual quiet, as heard through the site's hydrophone.
    """

    site: Site
    duration_s: float
    ambient: list[tuple[Spread, Fading]]
    ships: list[tuple[Track, Fading]]
    recordings: list[Recording | None]
    """This lists the recording that each of `ships` is made from, or None for a made-up boat."""
    sensor: Gains
    """This is the hydrophone's gain at each frequency in `HZ`."""

    def blocks(self) -> Iterator[Samples]:
        return water.render([*self.ambient, *self.ships], SEA_RMS * self.sensor, self.duration_s)


def scene_planners(recordings: Sequence[Recording], hours: float, seed: Sequence[int]) -> list[Callable[[], Scene]]:
    """Return one function for each scene, which plans that scene when it is called.

    Every kind of site gets the same number of scenes, and all of the scenes together last `hours`.
    """
    ships = [r for r in recordings if r.label != BACKGROUND]
    seas = [r for r in recordings if r.label == BACKGROUND and r.duration_s >= 3]
    count = len(SITES) * math.ceil(3600 * hours / len(SITES) / LONGEST_SCENE_S) if ships else 0
    return [
        partial(
            plan, SITES[n % len(SITES)], ships, seas, round(3600 * hours / count), np.random.default_rng([*seed, n])
        )
        for n in range(count)
    ]


def plan(site: Site, ships: Sequence[Recording], seas: Sequence[Recording], seconds: float, rng: Random) -> Scene:
    """Plan one scene at random. If `seas` is empty, the sea noise is simulated.

    At a noisy site, one of the `ships` is always heard in the distance.
    """
    sensor = odd_hydrophone(rng) if rng.random() < 0.5 else np.ones_like(HZ)
    floor = random_floor(rng)

    def recorded(recordings: Sequence[Recording]) -> Samples:
        return excerpt(recordings[int(rng.integers(len(recordings)))]) if recordings else simulate.sound("sea", 20, rng)

    def spread(loop: Loop, levels_db: Floats | float, fading_db: float = 0.5) -> tuple[Spread, Fading]:
        return Spread(loop, levels_db + np.zeros(int(seconds) + 2) - _gain_db(loop, sensor)), Fading(
            rng, seconds, fading_db
        )

    def wandering() -> Floats:
        return water.wander(rng, seconds, 1.5, 900)

    ambient = [spread(Loop(recorded(seas)), wandering() - (6 if site == "noisy site" else 1))]
    ambient.append(spread(Loop(_wind(rng)), wandering() - 7))
    if site == "noisy site":
        distant = simulate.filtered(recorded(ships), -rng.uniform(0, 2) * np.maximum(0, OCTAVES))
        ambient.append(spread(Loop(distant, steady=True), wandering() - 2, FADING_DB))
    for _ in range(rng.poisson(seconds / WEATHER_EVERY_S)):
        makers: list[Callable[[Random], Samples]] = [
            _rain,
            _wind,
            _flow_noise,
            _animal_chorus,
            _knocks,
            lambda _: recorded(seas),
        ]
        ambient.append(spread(Loop(makers[rng.integers(len(makers))](rng)), _temporary_levels_db(rng, seconds), 1.0))

    tracks, recordings, order = [], [], rng.permutation(len(ships))
    for index, (closest_s, passing_s) in enumerate(_traffic(site, seconds, rng)):
        is_made_up = passing_s < SLOWEST_BOAT_S and rng.random() < MADE_UP_BOAT_SHARE
        ship, speed = None if is_made_up else ships[order[index % len(ships)]], rng.uniform(4, 9)
        loop = Loop(excerpt(ship) if ship else simulate.outboard(rng), steady=True)
        peak_db = rng.uniform(10, 18 if passing_s > 200 else 26) - _gain_db(loop, sensor)
        track = Track(loop, closest_s, speed * passing_s, speed, peak_db, rng.uniform(1, 7) if ship else 0.5, floor)
        tracks.append((track, Fading(rng, seconds, FADING_DB)))
        recordings.append(ship)
    return Scene(site, seconds, ambient, tracks, recordings, sensor)


def _traffic(site: Site, seconds: float, rng: Random) -> Iterator[tuple[float, float]]:
    """Yield for each ship the time of its closest approach, and the seconds in which it then falls by 3 dB.

    The second number is the ship's range divided by its speed.
    """
    at_s, passing_s = rng.uniform(400, 900), 0.0
    while True:
        before_s = passing_s
        passing_s = log_uniform(rng, 15, 70) if site == "lane" else log_uniform(rng, 6, 1000)
        if site == "lane":
            at_s += rng.uniform(300, 420) if rng.random() < 0.85 else rng.uniform(900, 1800)
        else:
            at_s += 3 * (before_s + passing_s) + rng.uniform(120, 1500)
        if at_s + 2 * passing_s + 60 > seconds:
            return
        yield at_s, passing_s


def _temporary_levels_db(rng: Random, seconds: float) -> Floats:
    """Return each second's level of a sound that rises in 10 s to 10 minutes, stays up to 30 minutes, and fades."""
    start_s, ramp_s, stay_s = rng.uniform(0, seconds), log_uniform(rng, 10, 600), log_uniform(rng, 20, 1800)
    corners_s = start_s + np.cumsum([0, ramp_s, stay_s, ramp_s])
    return np.asarray(np.interp(np.arange(int(seconds) + 2), corners_s, [-30, *[rng.uniform(3, 18)] * 2, -30]))


def _gain_db(loop: Loop, sensor: Gains) -> float:
    """Return the level that a loop has in the compared band when it is heard through this hydrophone."""
    return float(10 * np.log10((loop.density * sensor**2)[water.IN_BAND].sum() + 1e-30))


def random_floor(rng: Random) -> Floor:
    return Floor(rng.uniform(15, 120), rng.uniform(0.5, 15), rng.uniform(0.1, 0.5))


def odd_hydrophone(rng: Random) -> Gains:
    """Return the gains of a random hydrophone that is far from flat: it has a tilt, a high-pass and a resonance."""
    resonance_hz = log_uniform(rng, 800, 5000)
    resonance = np.abs(1 + rng.uniform(0, 2) / (1 + 2j * (HZ / resonance_hz - resonance_hz / HZ)))
    high_pass = (1 + (log_uniform(rng, 10, 250) / HZ) ** (2 * rng.integers(1, 3))) ** -0.5
    return np.asarray(resonance * high_pass * water.amplitude(rng.normal(0, 0.8) * OCTAVES), np.float32)


def _wind(rng: Random) -> Samples:
    """Return wind noise that follows Wenz's curve: a broad hump at 500 Hz, and 5 dB less for each octave above."""
    return simulate.noise(-5 * np.logaddexp(0, 2 * OCTAVES) / 2 + rng.uniform(0, 3) * np.minimum(0, OCTAVES), 20, rng)


def _rain(rng: Random) -> Samples:
    return simulate.noise(rng.uniform(-2, 2) * OCTAVES + rng.uniform(2, 8) * np.minimum(0, OCTAVES - 1), 20, rng)


def _flow_noise(rng: Random) -> Samples:
    gusts = np.repeat(water.amplitude(water.wander(rng, 20, 4, 1.5))[:20], RATE)
    return simulate.noise(-15 * np.log10(1 + (HZ / rng.uniform(15, 60)) ** 2), 20, rng) * gusts


def _animal_chorus(rng: Random) -> Samples:
    hump_db = -3 * (np.log2(HZ / log_uniform(rng, 200, 2500)) / rng.uniform(0.25, 0.6)) ** 2
    calls = water.amplitude(rng.normal(0, rng.uniform(1, 4), 20 * 20)).repeat(RATE // 20)
    return simulate.noise(np.maximum(hump_db, -50), 20, rng) * calls


def _knocks(rng: Random) -> Samples:
    times_s, samples = np.arange(RATE // 4) / RATE, np.zeros(20 * RATE, np.float32)
    knock = np.exp(-times_s / rng.uniform(0.01, 0.06)) * np.sin(2 * np.pi * log_uniform(rng, 80, 1500) * times_s)
    for start in rng.integers(len(samples) - len(knock), size=rng.integers(3, 30)):
        samples[start : start + len(knock)] += rng.uniform(0.3, 1) * knock
    return samples

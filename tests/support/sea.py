"""Hours of windows in a moment: each mix of sounds is classified once, by the tone model, and then reused."""

import functools
from copy import replace

import numpy as np

from support.signals import RATE, audio

STEP_S = 3
SILENT = -99


def swell(minutes, closest_min, peak_db, passing_s=40):
    """A source's level for each step, in dB above the sea, along a straight track."""
    times_s = np.arange(0, 60 * minutes, STEP_S)
    return peak_db - 10 * np.log10(1 + ((times_s - 60 * closest_min) / passing_s) ** 2)


def steady(minutes, level_db, from_min=0, to_min=np.inf):
    times_min = np.arange(0, 60 * minutes, STEP_S) / 60
    return np.where((times_min >= from_min) & (times_min < to_min), level_db, SILENT)


def together(*levels_db):
    return 10 * np.log10(sum(10 ** (levels / 10) for levels in levels_db))


def mixed(levels_db, seed=0, seconds=STEP_S):
    """Samples of the sea, with each kind of `signals.audio` at its level. "background" is weather."""
    total = audio(("background", seconds), seed=seed)
    for kind, level_db in levels_db:
        # Mostly broadband, as ships are. The model hears the tone down to about 10 dB below the sea.
        sound = audio((kind, seconds), seed=[seed, 1]) / 4 + audio(("background", seconds), seed=[seed, len(kind)])
        total += 10 ** (level_db / 20) * sound
    return total / 30


def samples_of(**levels_db):
    steps = zip(*levels_db.values(), strict=True)
    return np.concatenate([mixed(zip(levels_db, step, strict=True), seed) for seed, step in enumerate(steps)])


@functools.cache
def _window(classifier, levels_db, seed, gain):
    return classifier.pipeline(RATE, metered=True).whole(gain * mixed(levels_db, seed))[0]


def windows_of(classifier, start_s=0, gain=1, fading_db=0, seed=0, **levels_db):
    """One for each step. Each keyword that is a kind of sound gives its levels."""
    rng, levels = np.random.default_rng(seed), np.array(list(levels_db.values()), float).T
    levels += fading_db * np.repeat(rng.standard_normal(len(levels) // 2 + 1), 2)[: len(levels), None]
    return [
        replace(
            _window(classifier, tuple(zip(levels_db, step, strict=True)), index % 3, gain),
            offset_s=start_s + STEP_S * index,
        )
        for index, step in enumerate(np.where(levels < -25, SILENT, levels.round()).tolist())
    ]

"""Removing from the sound levels the calibration tones with which a SoundTrap, for example, begins a recording."""

import itertools
from collections.abc import Iterator
from copy import replace

import numpy as np

from edge_uatr.core.levels import Second, decibels
from edge_uatr.core.messages.builder import TimedWindow

LONGEST_TONE_S, COMPARED_S = 5, 4
"""A tone is looked for in the first `LONGEST_TONE_S` seconds, by comparison with about `COMPARED_S` more."""
LOUDER_DB = 10.0
"""A second holds a tone if some band is at least this much louder than in any of the seconds compared with it."""


def without_leading_tone(windows: Iterator[TimedWindow]) -> Iterator[TimedWindow]:
    """Return the windows, with the levels of a leading tone replaced by those of the first second after the tone."""
    head, seconds = list[TimedWindow](), list[Second]()
    for timed in windows:
        head.append(timed)
        seconds += timed.window.seconds
        if len(seconds) >= LONGEST_TONE_S + COMPARED_S or timed.window.offset_s - head[0].window.offset_s > 30:
            break
    if (longest := min(LONGEST_TONE_S, len(seconds) - 2)) > 0:
        levels_db = decibels([second.powers for second in seconds])
        above_db = levels_db[:longest] - levels_db[longest:].max(axis=0)
        # The broadband level must be raised too, because plain noise in a narrow band varies about as much by itself.
        tones = np.flatnonzero((above_db.max(axis=1) >= LOUDER_DB) & (above_db[:, 0] >= 1))
        count = int(tones.max(initial=-1)) + 1
        clean = iter([seconds[count]] * count + seconds[count:])
        head = [
            timed._replace(window=replace(timed.window, seconds=[next(clean) for _ in timed.window.seconds]))
            for timed in head
        ]
    return itertools.chain(head, windows)

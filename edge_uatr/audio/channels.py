"""Noticing that the hydrophone is on another channel than the one that is being read."""

from pathlib import Path

import numpy as np
import soundfile

from edge_uatr.core import Samples

FAR_LOUDER_DB = 15.0
LISTENED_S, MOST_VALUES = 2, 1 << 20


def far_louder(samples: Samples, channel: int) -> int | None:
    """The channel of `[frames, channels]` that is far louder than this one, if there is one. Both count from 1."""
    if len(samples) < 2:
        return None
    powers = np.nan_to_num(samples).var(axis=0, dtype=float)
    return int(powers.argmax()) + 1 if powers.max() > 10 ** (FAR_LOUDER_DB / 10) * powers[channel - 1] else None


def far_louder_in(path: Path, channel: int) -> int | None:
    """The same for the middle of a file. Whatever is wrong with the file is left for its reader to report."""
    try:
        with path.open("rb") as source, soundfile.SoundFile(source) as file:
            count = min(LISTENED_S * file.samplerate, MOST_VALUES // file.channels)
            file.seek(max(0, (file.frames - count) // 2))
            return far_louder(file.read(count, "float32", always_2d=True), channel)
    except OSError, soundfile.SoundFileError:
        return None


def in_words(file: str, louder: int) -> str:
    return f"channel {louder} of {file} is far louder. If the hydrophone is on that one, give --channel {louder}."

"""Noticing that the hydrophone is on another channel than the one that is being read."""

from pathlib import Path

import numpy as np
import soundfile

from edge_uatr.core import Samples

FAR_LOUDER_DB = 15.0
"""The user is warned if another channel is louder than the chosen one by more than this."""
LISTENED_S, MOST_VALUES = 2, 1 << 20
"""Channels are compared over this many seconds, or fewer if those would hold more than `MOST_VALUES` samples."""


def far_louder(samples: Samples, channel: int) -> int | None:
    """Return the channel of samples `[frames, channels]` that is far louder than `channel`, or None.

    Channels count from 1.
    """
    if len(samples) < 2:
        return None
    powers = np.nan_to_num(samples).var(axis=0, dtype=float)
    return int(powers.argmax()) + 1 if powers.max() > 10 ** (FAR_LOUDER_DB / 10) * powers[channel - 1] else None


def far_louder_in(path: Path, channel: int) -> int | None:
    """Return the channel that is far louder than `channel` in the middle of a file, or None.

    A file that cannot be read gives None, because the code that reads the whole file reports the error.
    """
    try:
        with path.open("rb") as source, soundfile.SoundFile(source) as file:
            count = min(LISTENED_S * file.samplerate, MOST_VALUES // file.channels)
            file.seek(max(0, (file.frames - count) // 2))
            return far_louder(file.read(count, "float32", always_2d=True), channel)
    except OSError, soundfile.SoundFileError:
        return None


def in_words(file: str, louder: int) -> str:
    """Return the warning that tells the user about a far louder channel."""
    return f"channel {louder} of {file} is far louder. If the hydrophone is on that one, give --channel {louder}."

"""A FLAC file that can be read at any moment while it is written, and so survives a power cut."""

import os
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from edge_uatr.core import Samples

# These are byte offsets in the file of two fields of its first block, STREAMINFO (RFC 9639, section 8.2).
BLOCK_SIZE_AT, LENGTH_AT = 10, 18
LENGTH_BITS = 36
"""The count of samples takes this many bits, at the end of the eight bytes at `LENGTH_AT`."""


def as_24_bits(samples: Samples, step: int = 1) -> NDArray[np.int32]:
    """Round the samples to multiples of `step` on the 24-bit scale, as int32 that libsndfile writes exactly."""
    steps = 2**23 // step
    return np.rint(samples * steps).clip(-steps, steps - 1).astype(np.int32) * np.int32(256 * step)


class GrowingFlac:
    """Writes a mono 24-bit FLAC file.

    The encoder writes the length into the header only when it closes, so `sync` keeps the length up to date until then.
    """

    def __init__(self, path: Path, sample_rate: int) -> None:
        self.length = 0
        """This many samples have been written."""
        self._file = path.open("xb+", buffering=0)
        self._encoder = soundfile.SoundFile(os.dup(self._file.fileno()), "w", sample_rate, 1, "PCM_24", format="FLAC")

    def write(self, samples: Samples) -> None:
        self._encoder.write(as_24_bits(samples))
        self.length += len(samples)

    def sync(self) -> None:
        """Flush the audio to the disk, and only then write the new length into the header."""
        fd = self._file.fileno()
        os.fdatasync(fd)
        header = os.pread(fd, LENGTH_AT + 8, 0)
        block_size = int.from_bytes(header[BLOCK_SIZE_AT : BLOCK_SIZE_AT + 2])
        # The encoder holds each block back until it has one sample of the next.
        encoded = (self.length - 1) // block_size * block_size
        other_fields = int.from_bytes(header[LENGTH_AT:]) >> LENGTH_BITS << LENGTH_BITS
        os.pwrite(fd, (other_fields | encoded).to_bytes(8), LENGTH_AT)

    def close(self) -> None:
        with self._file:
            self._encoder.close()
            os.fdatasync(self._file.fileno())

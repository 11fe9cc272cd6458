"""The latest seconds of audio, from which clips and the samples for a model's trial are cut."""

from collections import deque
from typing import NamedTuple

import numpy as np

from edge_uatr.core import Samples


class Excerpt(NamedTuple):
    """A stretch of audio without a hole. The blocks are shared with their source, so nothing is copied."""

    offset_s: float
    """The position of the first sample in the node's audio stream."""
    sample_rate: int
    blocks: list[Samples]

    @property
    def size_bytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)

    @property
    def duration_s(self) -> float:
        return sum(map(len, self.blocks)) / self.sample_rate

    def samples(self) -> Samples:
        """Join the blocks into samples that an audio file can hold: NaN becomes 0, and the rest is clipped to ±1."""
        return np.nan_to_num(np.concatenate(self.blocks), copy=False).clip(-1, 1)


class LatestAudio:
    """Holds the last `length_s` seconds of audio or a little more, but nothing from before the latest hole."""

    def __init__(self, length_s: float) -> None:
        self._length_s = length_s
        self.restart(0.0, 1)

    @property
    def start_s(self) -> float:
        """The offset of the oldest sample that is held."""
        return self._origin_s + self._start / self._rate

    @property
    def end_s(self) -> float:
        return self._origin_s + self._end / self._rate

    def restart(self, offset_s: float, sample_rate: int) -> None:
        """Forget what is held, because the next block follows a hole."""
        self._origin_s, self._rate = offset_s, sample_rate
        self._blocks: deque[Samples] = deque()
        self._start = self._end = 0

    def push(self, block: Samples) -> None:
        self._blocks.append(block)
        self._end += len(block)
        while self._end - self._start - len(self._blocks[0]) >= self._length_s * self._rate:
            self._start += len(self._blocks.popleft())

    def last(self, length_s: float) -> Excerpt:
        return self.around(self.end_s, length_s)

    def around(self, centre_s: float, length_s: float) -> Excerpt:
        """Return `length_s` seconds centred on the offset `centre_s`.

        The excerpt is shifted as far as it must be to lie within the audio that is held, and is shorter if less is
        held.
        """
        length = round(length_s * self._rate)
        centred = round((centre_s - self._origin_s) * self._rate) - length // 2
        start = max(self._start, min(centred, self._end - length))
        pieces, position = [], self._start
        for block in self._blocks:
            if position + len(block) > start and position < start + length:
                pieces.append(block[max(0, start - position) : start + length - position])
            position += len(block)
        return Excerpt(self._origin_s + start / self._rate, self._rate, pieces)

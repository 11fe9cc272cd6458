"""A ring buffer addressed by position in the stream."""

from typing import Self

import numpy as np

from edge_uatr.core import Samples


class Ring:
    """Keeps the newest `capacity` samples. Position 0 is the first sample ever written."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.end = 0
        self._samples = np.empty(capacity, np.float32)

    @classmethod
    def holding(cls, samples: Samples) -> Self:
        """Return a full ring that uses `samples` without copying them. The ring is only for reading."""
        ring = cls(0)
        ring._samples, ring.capacity, ring.end = samples, len(samples), len(samples)
        return ring

    def write(self, samples: Samples) -> None:
        kept = samples[-self.capacity :]
        at = (self.end + len(samples) - len(kept)) % self.capacity
        head = min(len(kept), self.capacity - at)
        self._samples[at : at + head] = kept[:head]
        self._samples[: len(kept) - head] = kept[head:]
        self.end += len(samples)

    def read(self, start: int, stop: int) -> Samples:
        """Return the samples at positions `start` up to `stop`. The result is valid only until the next write."""
        if not max(0, self.end - self.capacity) <= start <= stop <= self.end:
            raise IndexError(f"samples {start}:{stop} are not in a ring of {self.capacity} that ends at {self.end}")
        at = start % self.capacity
        wrapped = at + stop - start - self.capacity
        if wrapped <= 0:
            return self._samples[at : at + stop - start]
        return np.concatenate((self._samples[at:], self._samples[:wrapped]))

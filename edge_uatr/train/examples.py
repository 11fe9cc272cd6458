"""The two sources of batches: the recordings' own windows, and composed scenes."""

import functools
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from edge_uatr.common import parallel
from edge_uatr.core import LogMel
from edge_uatr.core.frontend import front_end
from edge_uatr.core.manifest import BACKGROUND, FrontEndSettings
from edge_uatr.data.dataset import Recording
from edge_uatr.train.augment.audio_cache import AudioCache, ScratchFile
from edge_uatr.train.augment.composer import Composer
from edge_uatr.train.augment.sensors import sensors

WILD_SHARE, WILD_SHARE_TYPED = 0.55, 0.22
"""These shares of the scenes are heard through a very different hydrophone and sea floor (`Sensors.wild`).

The second share is for the scenes that teach a type. It is lower because such a scene then teaches only that there is
a ship. A network that must name types through any sensor learns its few ships by heart, and does worse on new ones.
"""


class Batch(NamedTuple):
    """The examples of one training step."""

    log_mels: NDArray[np.float32]
    """The spectrograms have the shape `[batch, bands, frames]`."""
    targets: NDArray[np.float32]
    """The targets `[batch, labels]` are the probabilities that the network should give."""
    type_weights: NDArray[np.float32]
    """Each example's weight `[batch]` says how much its choice among the ship types counts in the loss."""


class Examples(Protocol):
    """A source of batches."""

    def __len__(self) -> int:
        """Return how many examples make an epoch."""

    def epochs(self, size: int, seed: int, numbers: range) -> Iterator[Iterator[Batch]]:
        """Yield the batches of each of these epochs.

        An epoch depends only on the seed and its own number, so that a run can resume.
        """


class Windows:
    """Batches of the recordings' own consecutive windows, as both papers use. The spectrograms are kept on disk."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        labels: Sequence[str],
        cache: AudioCache,
        settings: FrontEndSettings,
        folder: Path,
        most_each: int | None = None,
    ) -> None:
        self._cache, self._shape = ScratchFile(folder), (settings.n_mels, settings.frames)
        targets, weights = [], []
        for recording in recordings:
            typed = recording.label in labels
            target = np.array([label == recording.label if typed else label != BACKGROUND for label in labels])
            for window in cache.windows(recording, settings.window_samples, most_each):
                self._cache.append(front_end(settings)(window))
                targets.append(target / target.sum())
                weights.append(typed)
        self._targets, self._weights = np.array(targets, np.float32), np.array(weights, np.float32)

    def __len__(self) -> int:
        return len(self._weights)

    def __getitem__(self, index: int) -> LogMel:
        size = self._shape[0] * self._shape[1]
        return self._cache.read(index * size, size).reshape(self._shape)

    def epochs(self, size: int, seed: int, numbers: range) -> Iterator[Iterator[Batch]]:
        return (self.batches(size, seed, epoch) for epoch in numbers)

    def batches(self, size: int, seed: int = 0, epoch: int = 0) -> Iterator[Batch]:
        order = np.random.default_rng([seed, epoch]).permutation(len(self))
        for indices in np.array_split(order, -(-len(order) // size)):
            yield Batch(np.stack([self[int(i)] for i in indices]), self._targets[indices], self._weights[indices])


class Scenes:
    """Batches of composed scenes. Composing costs more than learning, so each scene serves for `uses` epochs."""

    CHUNK = 64
    """Scenes are composed, and later dropped, in chunks of this many."""

    def __init__(self, composer: Composer, settings: FrontEndSettings, per_epoch: int, uses: int) -> None:
        self._composer, self._uses = composer, uses
        self._fresh_chunks = max(1, per_epoch // uses // self.CHUNK)
        self._front_end = front_end(settings)
        self._sensors = sensors(settings)

    def __len__(self) -> int:
        return self._fresh_chunks * self._uses * self.CHUNK

    def epochs(self, size: int, seed: int, numbers: range) -> Iterator[Iterator[Batch]]:
        if not numbers:
            return
        done = max(0, numbers.start + 1 - self._uses) * self._fresh_chunks
        wanted = range(done, numbers.stop * self._fresh_chunks)
        # Other processes compose the next scenes while the network learns from these.
        composed = parallel.mapped(functools.partial(self._compose, seed), wanted, torch.get_num_threads())
        chunks: deque[Batch] = deque(maxlen=self._uses * self._fresh_chunks)
        for epoch in numbers:
            chunks.extend(itertools.islice(composed, (epoch + 1) * self._fresh_chunks - done))
            done = (epoch + 1) * self._fresh_chunks
            yield self._batches(list(chunks), size, seed, epoch)

    def _batches(self, chunks: list[Batch], size: int, seed: int, epoch: int) -> Iterator[Batch]:
        rng = np.random.default_rng([seed, epoch, 1])
        for indices in np.array_split(rng.permutation(len(self)), max(1, len(self) // size)):
            rows = [[part[i % self.CHUNK] for part in chunks[i // self.CHUNK % len(chunks)]] for i in indices]
            log_mels, targets, weights = map(np.stack, zip(*rows, strict=True))
            is_wild = rng.random(len(rows)) < np.where(weights > 0, WILD_SHARE_TYPED, WILD_SHARE)
            gains = np.where(is_wild[:, None], self._sensors.wild(len(rows), rng), self._sensors.mild(len(rows), rng))
            yield Batch(self._front_end.level(log_mels + gains[..., None]), targets, np.where(is_wild, 0, weights))

    def _compose(self, seed: int, number: int) -> Batch:
        rng = np.random.default_rng([seed, number, 2])
        examples = [self._composer.compose(rng) for _ in range(self.CHUNK)]
        return Batch(
            np.stack([example.decibels for example in examples]),
            np.array([example.target for example in examples], np.float32),
            np.array([example.type_weight for example in examples], np.float32),
        )

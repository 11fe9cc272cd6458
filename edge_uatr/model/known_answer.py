"""The synthetic signals of a model's self-test. They are part of the file format: never change them."""

import hashlib

import numpy as np

from edge_uatr.core import Samples
from edge_uatr.core.manifest import FrontEndSettings


def signals(settings: FrontEndSettings) -> list[Samples]:
    """Return two windows of audio: white noise, and a set of harmonics over noise that throbs."""
    count = settings.window_samples
    # The noise comes from a hash, because NumPy does not promise the same random numbers in every release.
    noise = np.frombuffer(hashlib.shake_128(b"edge-uatr").digest(2 * count), "<i2") / 32768
    phase = 2 * np.pi * np.arange(count) / settings.sample_rate
    engine = sum(np.sin(37 * harmonic * phase) / harmonic for harmonic in range(1, 7))
    throbbing = 0.003 * engine + 0.002 * noise * (1 + 0.4 * np.sin(4 * phase))
    return [(0.005 * noise).astype(np.float32), throbbing.astype(np.float32)]

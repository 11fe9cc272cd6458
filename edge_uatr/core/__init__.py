"""The signal processing and the decisions. This package turns samples into events, with no I/O, clock or thread."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
"""Mono audio `[n]`, with full scale at 1."""

LogMel = NDArray[np.float32]
"""A spectrogram `[bands, frames]` in dB."""

Floats = NDArray[np.float64]

"""A site that no model has heard."""

import numpy as np
import scipy.signal

RATE = 16_000


def at_the_site(samples):
    """A hydrophone with a 250 Hz high-pass and a resonance at 2.2 kHz, over a floor that echoes after 2.3 and 7 ms."""
    floor = np.zeros(120)
    floor[[0, 37, 112]] = 1, -0.6, 0.3
    samples = scipy.signal.lfilter(
        *scipy.signal.butter(2, 250, "highpass", fs=RATE), np.convolve(samples - samples.mean(), floor, "same")
    )
    return np.float32(samples + 2 * scipy.signal.lfilter(*scipy.signal.iirpeak(2200, 2, fs=RATE), samples))

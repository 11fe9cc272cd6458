"""Holds a sound as the spectrum of a whole clip, so that warping, filtering and mixing each take one pass."""

from collections.abc import Sequence

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from edge_uatr.core import Samples
from edge_uatr.core.manifest import FrontEndSettings

Sound = NDArray[np.complex64]
"""A sound is the complex spectrum `[bins]` of one clip."""

Curve = NDArray[np.float64]
"""A curve is a level or a gain in dB `[CELLS]`, over frequency."""

Random = np.random.Generator

CELLS = 384
"""A curve divides the frequencies into this many cells, which grow wider with frequency."""
MARGIN_S = 0.1
"""A clip is at least this much longer than a window at each end."""
RANGES_FROM_HZ = (45, 110, 280, 700, 1400)
"""`clear_of` compares two sounds in the ranges that start at these frequencies and are two octaves wide."""
USABLE_BAND = 0.92
"""Only this share of a recording's band is used, because resamplers filter away the top of the band."""


def chance(rng: Random, probability: float) -> bool:
    return rng.random() < probability


def wiggle(rng: Random, knots: int, points: int = CELLS) -> Curve:
    """Return a random smooth curve of about unit size, with `knots` random values along its length."""
    positions = np.linspace(0, knots - 1, points) + rng.random()
    step, index = np.modf(positions)
    values = rng.standard_normal(knots + 1)
    blend = step * step * (3 - 2 * step)
    return np.asarray(values[index.astype(int)] * (1 - blend) + values[index.astype(int) + 1] * blend)


class ClipSpectra:
    """Turns audio into a `Sound` and back, and filters, modulates and measures sounds.

    A clip is a window with a faded margin at each end, which hides the seam of the circular FFT.
    """

    def __init__(self, settings: FrontEndSettings) -> None:
        self.rate, self.window = settings.sample_rate, settings.window_samples
        self.length: int = scipy.fft.next_fast_len(self.window + 2 * round(MARGIN_S * self.rate), real=True)
        self.bins = self.length // 2 + 1
        self.bin_hz = self.rate / self.length
        self._margin = (self.length - self.window) // 2
        self._fade = np.sin(np.linspace(0, np.pi / 2, self._margin, dtype=np.float32)) ** 2

        edges_hz = np.geomspace(100, 100 + self.rate / 2, CELLS + 1) - 100
        self._starts = np.round(edges_hz[:-1] / self.bin_hz).astype(int)
        self._counts = np.diff(self._starts, append=self.bins)
        self.hz = (edges_hz[:-1] + edges_hz[1:]) / 2
        self.octaves = np.log2(np.maximum(self.hz, 15) / 500)
        self._mel_weights = (self.hz + 100) / (self.hz + 700)
        self._mel_weights /= self._mel_weights.sum()
        self._noise = np.random.default_rng(0).standard_normal(1 << 22, np.float32).view(np.complex64)

    def source_length(self, warp: float) -> int:
        """Return how many samples to give `from_samples`, so that their frequencies come out about `warp` times as
        high.
        """
        return int(scipy.fft.next_fast_len(round(self.length * warp), real=True))

    def from_samples(self, samples: Samples) -> Sound:
        """Return the samples as a `Sound`, stretched or squeezed to the length of one clip, and without their DC."""
        faded = samples - samples.mean()
        faded[: self._margin] *= self._fade
        faded[-self._margin :] *= self._fade[::-1]
        spectrum = scipy.fft.rfft(faded, overwrite_x=True)
        kept = spectrum[: min(self.bins, round(USABLE_BAND * len(spectrum)))]
        # A slowed sound would end short of the top of the band: continue it with its mirror image.
        sound: Sound = np.concatenate((kept, kept[::-1][: self.bins - len(kept)]))
        sound *= (self.length / len(samples)) ** 0.5
        return sound

    def to_window(self, sound: Sound) -> Samples:
        window: Samples = scipy.fft.irfft(sound, self.length)[self._margin : self._margin + self.window]
        return window

    def noise(self, rng: Random, curve: Curve | None = None) -> Sound:
        start = rng.integers(len(self._noise) - self.bins)
        white = self._noise[start : start + self.bins]
        return white if curve is None else self.filtered(white, curve)

    def filtered(self, sound: Sound, curve: Curve) -> Sound:
        return sound * np.repeat((10 ** (curve / 20)).astype(np.complex64), self._counts)

    def modulated(self, sound: Sound, envelope: NDArray[np.float64]) -> Sound:
        """Return the sound with its amplitude following `envelope`, which is spread over the clip."""
        gains = np.repeat(envelope.astype(np.float32), -(-self.length // len(envelope)))[: self.length]
        result: Sound = scipy.fft.rfft(scipy.fft.irfft(sound, self.length) * gains)
        return result

    def wavering(self, sound: Sound, change: NDArray[np.float64]) -> Sound:
        """Return the sound with its speed changed by the shares in `change`, which are spread over the clip."""
        steps = np.arange(self.length)
        positions = steps + np.interp(steps, np.linspace(0, self.length, len(change)), change).cumsum()
        samples = np.interp(positions % self.length, steps, scipy.fft.irfft(sound, self.length))
        return self.from_samples(samples.astype(np.float32))

    def echoed(self, sound: Sound, echoes: Sequence[tuple[float, NDArray[np.float64]]]) -> Sound:
        """Return the sound with echoes added.

        Each echo is a gain, and delays in seconds that are spread over the clip.
        """
        # The echoes are taken from the sound at twice its sample rate, so that a delay can change by half a sample.
        fine, steps = 2 * scipy.fft.irfft(sound, 2 * self.length), np.arange(self.length)
        samples = fine[::2].copy()
        for gain, delays_s in echoes:
            delays = np.interp(steps, np.linspace(0, self.length, len(delays_s)), self.rate * delays_s)
            samples += np.float32(gain) * fine[np.rint(2 * (steps - delays)).astype(int)]
        result: Sound = scipy.fft.rfft(samples)
        return result

    def levels(self, sound: Sound) -> Curve:
        power = np.add.reduceat(np.square(sound.view(np.float32)), 2 * self._starts) / np.maximum(self._counts, 1)
        return np.asarray(10 * np.log10(power.astype(np.float64) + 1e-30))

    def loudness_db(self, sound: Sound) -> float:
        """Return the sound's mean level over a mel scale.

        Unlike power, that level is not ruled by one rumble or tone.
        """
        return float(self.levels(sound) @ self._mel_weights)

    def clear_of(self, sound: Sound, other: Sound, clear_db: float, below_hz: float) -> Sound:
        """Scale the sound to stand `clear_db` above `other`, in the two octaves below `below_hz` where it stands out
        most.
        """
        ranges = [slice(round(low / self.bin_hz), round(4 * low / self.bin_hz)) for low in RANGES_FROM_HZ]
        ranges = [bins for bins, low in zip(ranges, RANGES_FROM_HZ, strict=True) if 4 * low <= below_hz]
        ratio = max(_power(sound[bins]) / _power(other[bins]) for bins in ranges)
        return sound * np.float32(10 ** (clear_db / 20) / ratio**0.5)

    def at_loudness(self, sound: Sound, loudness_db: float) -> Sound:
        return sound * np.float32(10 ** ((loudness_db - self.loudness_db(sound)) / 20))


def at_power(sound: Sound, beside: Sound, relative_db: float) -> Sound:
    """Scale the sound to have `relative_db` more power than `beside`."""
    return sound * np.float32(10 ** (relative_db / 20) * (_power(beside) / _power(sound)) ** 0.5)


def _power(sound: Sound) -> float:
    return float(np.vdot(sound, sound).real) + 1e-30

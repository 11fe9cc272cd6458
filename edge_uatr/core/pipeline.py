"""The one pipeline: the node, `classify` and `evaluate` all run it."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import soxr

from edge_uatr.core import LogMel, Samples
from edge_uatr.core.frontend import front_end
from edge_uatr.core.levels import Second, level_meter
from edge_uatr.core.manifest import BACKGROUND, FAULT, Manifest
from edge_uatr.core.quality import LARGEST_SAMPLE, inspect
from edge_uatr.core.ring import Ring
from edge_uatr.core.verdict import Window, decide, probabilities_of

Predict = Callable[[LogMel], Sequence[float]]
"""A spectrogram to one logit per label. Any that is not finite makes the window a fault."""

Metering = Literal["never", "ships", "always"]
"""Which windows get sound levels. Passages need only those of ships."""

MAX_OVERLAP = 0.95
STEP_S = 1.5
"""The most that goes into the rings at once."""
RESAMPLER_LAG_SAMPLES = 8192
"""More than soxr holds back or lets go at once, counted at the lower of its two rates."""


class Pipeline:
    """Cuts one unbroken stream into windows and classifies them. Any block sizes give the same windows."""

    def __init__(
        self,
        manifest: Manifest,
        predict: Predict,
        sample_rate: int,
        overlap: float = 0.0,
        start_s: float = 0.0,
        metering: Metering = "never",
    ) -> None:
        """`start_s` is the offset of the first sample."""
        settings = manifest.front_end
        self.manifest = manifest
        self.sample_rate = sample_rate
        self._predict = predict
        self._front_end = front_end(settings)
        self._rate, self._length = settings.sample_rate, settings.window_samples
        self.hop = max(1, round(self._length * (1 - overlap)))
        self._start, self._start_s = 0, start_s
        self._metering, self._metered_s = metering, 0

        self._ratio = sample_rate / self._rate
        self._step = math.ceil(STEP_S * sample_rate)
        # A window, the step that completes it, and the second before it whose level is still to be taken.
        unmetered_s = 0 if metering == "never" else 1
        capacity = self._length + math.ceil((STEP_S + unmetered_s) * self._rate) + 1
        if sample_rate == self._rate:
            self._resampler = None
            self._raw = self._audio = Ring(capacity)
        else:
            self._resampler = soxr.ResampleStream(sample_rate, self._rate, 1, "float32", "HQ")
            capacity += math.ceil(RESAMPLER_LAG_SAMPLES / min(1, self._ratio))
            self._audio = Ring(capacity)
            # Faults and clipping are judged before the resampler smooths them over.
            self._raw = Ring(math.ceil(capacity * self._ratio))

    @property
    def next_offset_s(self) -> float:
        return self._start_s + self._start / self._rate

    @property
    def missing(self) -> int:
        """How many more samples the next window needs, at the least."""
        return math.floor((self._start + self._length) * self._ratio) - self._raw.end

    def pending(self) -> tuple[float, Samples]:
        """The offset of the next window, and its samples so far, for a pipeline that takes over from this one."""
        start = min(round(self._start * self._ratio), self._raw.end)
        return self._start_s + start / self.sample_rate, self._raw.read(start, self._raw.end).copy()

    def push(self, samples: Samples) -> list[Window]:
        """Take mono samples `[n]` at the stream's rate; return the windows that they complete."""
        windows = []
        for at in range(0, len(samples), self._step):
            block = samples[at : at + self._step]
            self._raw.write(block)
            if self._resampler:
                self._audio.write(self._resampler.resample_chunk(_without_wild_samples(block)))
            windows += self._whole_windows()
        return windows

    def finish(self, *, fill_short: bool = False) -> list[Window]:
        """End the stream. With `fill_short`, a stream of half a window to one is repeated to make one."""
        if self._resampler:
            self._audio.write(self._resampler.resample_chunk(np.empty(0, np.float32), last=True))
        if fill_short and self._length / 2 <= self._audio.end < self._length:
            return [self._classify(self._audio.end)]
        return self._whole_windows()

    def whole(self, samples: Samples) -> list[Window]:
        """Take a recording that is all of the stream."""
        if self._resampler:
            return self.push(samples) + self.finish(fill_short=True)
        self._raw = self._audio = Ring.holding(samples)
        return self.finish(fill_short=True)

    def _whole_windows(self) -> list[Window]:
        windows = []
        while self._start + self._length <= self._audio.end:
            windows.append(self._classify(self._start + self._length))
            self._start += self.hop
        return windows

    def _classify(self, stop: int) -> Window:
        start, repeated = self._start, stop - self._start < self._length
        offset_s, duration_s = self.next_offset_s, (stop - start) / self._rate
        raw_stop = min(round(stop * self._ratio), self._raw.end)
        fault, clipped = inspect(self._raw.read(round(start * self._ratio), raw_stop))
        if not fault:
            audio = self._audio.read(start, stop)
            logits = self._predict(self._front_end(np.resize(audio, self._length) if repeated else audio))
            if math.isfinite(sum(logits)):
                probabilities = probabilities_of(logits, self.manifest)
                label, confidence = decide(probabilities, self.manifest)
                seconds = self._seconds_until(raw_stop, label)
                return Window(offset_s, duration_s, label, confidence, probabilities, None, clipped, repeated, seconds)
        self._metered_s = -(-raw_stop // self.sample_rate)
        nothing = dict.fromkeys(self.manifest.labels, 0.0)
        return Window(offset_s, duration_s, FAULT, 1.0, nothing, fault or "model", clipped, repeated)

    def _seconds_until(self, raw_stop: int, label: str) -> Sequence[Second]:
        first, last = self._metered_s, raw_stop // self.sample_rate
        self._metered_s = max(first, last)
        if last <= first or self._metering == "never" or (self._metering == "ships" and label == BACKGROUND):
            return ()
        return level_meter(self.sample_rate).measure(self._raw.read(first * self.sample_rate, last * self.sample_rate))


def _without_wild_samples(block: Samples) -> Samples:
    """The block with zeros for its wild samples, which the resampler would smear into sound windows."""
    if block.min() > -LARGEST_SAMPLE and block.max() < LARGEST_SAMPLE:
        return block
    return np.where(np.abs(block) < LARGEST_SAMPLE, block, np.float32(0))

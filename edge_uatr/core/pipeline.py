"""The pipeline that turns audio into classified windows. The node, `classify` and `evaluate` all run this one."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import soxr

from edge_uatr.core import LogMel, Samples
from edge_uatr.core.frontend import front_end
from edge_uatr.core.levels import Response, Second, level_meter
from edge_uatr.core.manifest import FAULT, FrontEndSettings, Manifest
from edge_uatr.core.quality import LARGEST_SAMPLE, has_dropout, inspect
from edge_uatr.core.ring import Ring
from edge_uatr.core.spectra import FRAMES_PER_S, Spectra, quarter_seconds
from edge_uatr.core.verdict import Window, decide, probabilities_of, ship_probability
from edge_uatr.core.waters import nameable_types

Predict = Callable[[LogMel], Sequence[float]]
"""A function that gives one logit per label for a spectrogram. A logit that is not finite makes the window a fault."""

MAX_OVERLAP = 0.95
LONGEST_BLOCK_S = 1.5
"""At most this many seconds of audio go into the ring buffers at once, which bounds their size."""
RESAMPLER_LAG_SAMPLES = 8192
"""soxr holds back, or releases at once, fewer samples than this, counted at the lower of its two rates."""


def hop_of(settings: FrontEndSettings, overlap: float) -> int:
    """Return the distance from the start of one window to the start of the next, in samples at the model's rate."""
    return max(1, round(settings.window_samples * (1 - overlap)))


class Pipeline:
    """Cuts one unbroken stream into windows and classifies them. Any block sizes give the same windows."""

    def __init__(
        self,
        manifest: Manifest,
        predict: Predict,
        sample_rate: int,
        overlap: float = 0.0,
        start_s: float = 0.0,
        metered: bool = False,
        response_db: Response = (),
    ) -> None:
        """`start_s` is the offset of the first sample. With `metered`, windows carry the levels that passages need.

        The levels are corrected for the hydrophone's `response_db`. The model hears the audio uncorrected.
        """
        settings = manifest.front_end
        self.manifest = manifest
        self.sample_rate = sample_rate
        self._predict = predict
        self._front_end = front_end(settings)
        # Positions are counted at the model's rate, whether or not the audio is resampled to it.
        self._rate, self._length = settings.sample_rate, settings.window_samples
        self._hop = hop_of(settings, overlap)
        self._start, self._start_s = 0, start_s
        self._metered, self._metered_s, self._response_db = metered, 0, response_db

        self._longest_block = math.ceil(LONGEST_BLOCK_S * sample_rate)
        self._is_direct = settings.takes_quarter_seconds and sample_rate % FRAMES_PER_S == 0
        # The ring holds a window, the block that completes the window, and the second before the window, whose level
        # may still have to be measured.
        capacity = self._length + math.ceil((LONGEST_BLOCK_S + 1) * self._rate) + 1
        self._resampler = None
        if self._is_direct or sample_rate == self._rate:
            self._raw = self._audio = Ring(self._raw_position(capacity) + 1)
        else:
            self._resampler = soxr.ResampleStream(sample_rate, self._rate, 1, "float32", "HQ")
            capacity += math.ceil(RESAMPLER_LAG_SAMPLES / min(1, sample_rate / self._rate))
            self._audio = Ring(capacity)
            # Faults and clipping are judged before the resampler smooths them over.
            self._raw = Ring(self._raw_position(capacity) + 1)

    @property
    def next_offset_s(self) -> float:
        return self._start_s + self._start / self._rate

    @property
    def missing(self) -> int:
        """How many more samples the next window needs, at the least."""
        return self._raw_position(self._start + self._length) - self._raw.end

    def pending(self) -> tuple[float, Samples]:
        """Return the next window's offset and its samples so far, so that another pipeline can take over."""
        start = min(self._raw_position(self._start), self._raw.end)
        return self._start_s + start / self.sample_rate, self._raw.read(start, self._raw.end).copy()

    def push(self, samples: Samples) -> list[Window]:
        """Take mono samples `[n]` at the stream's rate; return the windows that they complete."""
        windows = []
        for at in range(0, len(samples), self._longest_block):
            block = samples[at : at + self._longest_block]
            self._raw.write(block)
            if self._resampler:
                self._audio.write(self._resampler.resample_chunk(_without_invalid_samples(block)))
            windows += self._whole_windows()
        return windows

    def finish(self, *, fill_short: bool = False) -> list[Window]:
        """End the stream, and return its last windows.

        With `fill_short`, a stream that is shorter than a window, but at least half as long, is repeated to fill one.
        """
        if self._resampler:
            self._audio.write(self._resampler.resample_chunk(np.empty(0, np.float32), last=True))
        if fill_short and self._length / 2 <= self._end() < self._length:
            return [self._classify(self._end())]
        return self._whole_windows()

    def whole(self, samples: Samples) -> list[Window]:
        """Classify a whole recording at once, in place of `push` and `finish`."""
        if self._resampler:
            return self.push(samples) + self.finish(fill_short=True)
        self._raw = self._audio = Ring.holding(samples)
        return self.finish(fill_short=True)

    def _raw_position(self, position: int) -> int:
        return position * self.sample_rate // self._rate

    def _end(self) -> int:
        return self._audio.end if self._resampler else self._raw.end * self._rate // self.sample_rate

    def _whole_windows(self) -> list[Window]:
        windows = []
        while self._start + self._length <= self._end():
            windows.append(self._classify(self._start + self._length))
            self._start += self._hop
        return windows

    def _classify(self, stop: int) -> Window:
        start, repeated = self._start, stop - self._start < self._length
        offset_s, duration_s = self.next_offset_s, (stop - start) / self._rate
        raw_start, raw_stop = self._raw_position(start), min(self._raw_position(stop), self._raw.end)
        raw = self._raw.read(raw_start, raw_stop)
        fault, clipped = inspect(raw)
        if not fault:
            decibels, spectra = self._spectrogram(raw if self._is_direct else self._audio.read(start, stop), repeated)
            logits = self._predict(log_mel := self._front_end.level(decibels))
            if math.isfinite(sum(logits)):
                probabilities = probabilities_of(logits, self.manifest)
                is_ship = ship_probability(probabilities, self.manifest) > 0.5
                nameable = nameable_types(log_mel, self.manifest) if is_ship else ()
                return Window(
                    offset_s,
                    duration_s,
                    *decide(probabilities, self.manifest, nameable),
                    probabilities,
                    clipped=clipped,
                    repeated=repeated,
                    seconds=self._seconds(raw_start, raw_stop, spectra) if self._metered else (),
                    decibels=decibels if self._metered else None,
                    has_dropout=self._metered and has_dropout(raw),
                    nameable=nameable,
                )
        self._metered_s = -(-raw_stop // self.sample_rate)
        nothing = dict.fromkeys(self.manifest.labels, 0.0)
        return Window(offset_s, duration_s, FAULT, 1.0, nothing, fault or "model", clipped, repeated)

    def _spectrogram(self, audio: Samples, repeated: bool) -> tuple[LogMel, Spectra | None]:
        """Return the window's spectrogram in dB, and its quarter-second spectra if the level meter can reuse them."""
        if not self._is_direct:
            return self._front_end.decibels(np.resize(audio, self._length) if repeated else audio), None
        if repeated:
            audio = np.resize(audio, self._raw_position(self._length))
        spectra = quarter_seconds(self.sample_rate)(audio)
        return self._front_end.decibels_of_spectra(spectra), None if repeated else spectra

    def _seconds(self, raw_start: int, raw_stop: int, spectra: Spectra | None) -> Sequence[Second]:
        first, last = self._metered_s, raw_stop // self.sample_rate
        self._metered_s = max(first, last)
        if last <= first:
            return ()
        meter = level_meter(self.sample_rate, self._response_db)
        if spectra is not None and raw_start == first * self.sample_rate:
            return meter.measure_spectra(spectra)
        return meter.measure(self._raw.read(first * self.sample_rate, last * self.sample_rate))


def _without_invalid_samples(block: Samples) -> Samples:
    """Return the block with zeros in place of huge or non-finite samples.

    The resampler would smear such samples into the good windows beside them.
    """
    if block.min() > -LARGEST_SAMPLE and block.max() < LARGEST_SAMPLE:
        return block
    return np.where(np.abs(block) < LARGEST_SAMPLE, block, np.float32(0))

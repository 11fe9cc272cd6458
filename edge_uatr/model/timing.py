"""Measures how long this machine takes to process a window."""

import time

import numpy as np
from msgspec import Struct

from edge_uatr.core import Samples
from edge_uatr.core.messages.builder import TimedWindow
from edge_uatr.core.pipeline import Pipeline
from edge_uatr.core.verdict import Window
from edge_uatr.model.classifier import Classifier

SAMPLE_RATE = 48_000
"""The stopwatch's noise has this sample rate, which is the usual one for a sound card."""
WARM_WINDOWS = 200
"""`Stopwatch.warm` times this many windows in a row."""


class TimedPipeline:
    """Wraps a pipeline to measure latency.

    A window's latency is all the work done since the window before, however many blocks the audio came in.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._unreported_s = 0.0

    def push(self, samples: Samples) -> list[TimedWindow]:
        return self._timed(time.perf_counter(), self.pipeline.push(samples))

    def finish(self, *, fill_short: bool = False) -> list[TimedWindow]:
        return self._timed(time.perf_counter(), self.pipeline.finish(fill_short=fill_short))

    def _timed(self, started: float, windows: list[Window]) -> list[TimedWindow]:
        self._unreported_s += time.perf_counter() - started
        if not windows:
            return []
        latency_ms, self._unreported_s = 1000 * self._unreported_s / len(windows), 0.0
        return [TimedWindow(window, latency_ms) for window in windows]


class Latency(Struct):
    """The median and the 99th percentile of the time that a window takes, and how many windows were timed."""

    median_ms: float
    p99_ms: float
    windows: int


class Stopwatch:
    """Feeds noise at 48 kHz through the pipeline as the node runs it, a window at a time."""

    def __init__(self, classifier: Classifier) -> None:
        self._timed = TimedPipeline(classifier.pipeline(SAMPLE_RATE, metered=True))
        self._noise = 0.01 * np.random.default_rng(0).standard_normal(
            round(classifier.window_s * SAMPLE_RATE), np.float32
        )
        self._latencies_ms: list[float] = []
        for _ in range(3):
            self._timed.push(self._noise)

    def window(self) -> None:
        """Time one more window."""
        self._latencies_ms += [timed.latency_ms for timed in self._timed.push(self._noise)]

    def warm(self) -> Latency:
        """Time many windows without a pause, so that the processor's caches stay warm, and return their latency."""
        for _ in range(WARM_WINDOWS):
            self.window()
        return self.read()

    def read(self) -> Latency:
        """Return the latency of the windows that were timed since the last reading."""
        latencies_ms, self._latencies_ms = self._latencies_ms, []
        median_ms, p99_ms = np.percentile(latencies_ms, [50, 99]).round(3).tolist()
        return Latency(median_ms, p99_ms, len(latencies_ms))

"""How long a window takes on this machine."""

import numpy as np
from msgspec import Struct

from edge_uatr.classifier import Classifier
from edge_uatr.stream import TimedPipeline

SAMPLE_RATE = 48_000
WARM_WINDOWS = 200


class Latency(Struct):
    median_ms: float
    p99_ms: float
    windows: int


class Stopwatch:
    """Feeds noise at 48 kHz through the pipeline as the node runs it, a window at a time."""

    def __init__(self, classifier: Classifier) -> None:
        self._timed = TimedPipeline(classifier.pipeline(SAMPLE_RATE, metering="always"))
        self._noise = 0.01 * np.random.default_rng(0).standard_normal(
            round(classifier.window_s * SAMPLE_RATE), np.float32
        )
        self._latencies_ms: list[float] = []
        for _ in range(3):
            self._timed.push(self._noise)

    def window(self) -> None:
        self._latencies_ms += [timed.latency_ms for timed in self._timed.push(self._noise)]

    def warm(self) -> Latency:
        for _ in range(WARM_WINDOWS):
            self.window()
        return self.read()

    def read(self) -> Latency:
        """The windows since the last reading."""
        latencies_ms, self._latencies_ms = self._latencies_ms, []
        median_ms, p99_ms = np.percentile(latencies_ms, [50, 99]).round(3).tolist()
        return Latency(median_ms, p99_ms, len(latencies_ms))

"""Cutting unbroken audio into spans that can be classified separately, and classifying one span.

A stream is the audio of one recorder, and a run is a part of a stream that has no hole. All offsets count from the
start of the stream.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_uatr.audio.joining import Placed
from edge_uatr.audio.survey import Reading
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.levels import Response
from edge_uatr.core.messages.builder import TimedWindow
from edge_uatr.core.pipeline import hop_of
from edge_uatr.model.classifier import Classifier
from edge_uatr.model.timing import TimedPipeline

SPAN_WINDOWS = 200
"""A span is cut to hold about this many windows."""
EPSILON_S = 1e-6
"""Offsets are compared with this tolerance, so that rounding cannot put a window into the wrong span."""


class Span(NamedTuple):
    """The part of a run whose windows start from `start_s` up to `end_s`. A run's last span ends at infinity."""

    pieces: list[Placed]
    """These pieces of files have to be read to classify the span."""
    run_s: float
    """The span's run begins at this offset."""
    start_s: float
    end_s: float

    @property
    def duration_s(self) -> float:
        return min(self.end_s, self.pieces[-1].end_s) - self.start_s

    @property
    def begins_its_run(self) -> bool:
        return self.start_s == self.run_s


class Damage(NamedTuple):
    """The audio could not be read from the offset `from_s` up to `to_s`, which is the end of the damaged piece."""

    from_s: float
    to_s: float
    message: str


@dataclass(frozen=True)
class SpanClassifier:
    """Classifies spans with one model and one set of options.

    A span gives the same windows as it would if its whole run were classified in one go.
    """

    classifier: Classifier
    reading: Reading
    overlap: float = 0.0
    metered: bool = True
    """If this is true, sound levels are measured too."""
    response_db: Response = ()

    def cut(self, pieces: Iterable[Placed]) -> Iterator[Span]:
        """Cut the pieces into spans.

        A cut falls only where a window and a whole second begin together, and only in a file that allows exact seeking.
        """
        unit_s = self._unit_s()
        span_s = unit_s * max(1, round(SPAN_WINDOWS * self.classifier.window_s * (1 - self.overlap) / unit_s))
        held: list[Placed] = []
        run_s = start_s = 0.0
        for placed in pieces:
            if not placed.follows_on:
                if held:
                    yield Span(held, run_s, start_s, math.inf)
                held, run_s, start_s = [], placed.offset_s, placed.offset_s
            held.append(placed)
            while placed.piece.seeks_exactly and placed.end_s > start_s + span_s + self._margin_s():
                end_s = start_s + span_s
                yield Span([p for p in held if p.offset_s < end_s + self._margin_s()], run_s, start_s, end_s)
                held, start_s = [p for p in held if p.end_s > end_s - unit_s], end_s
        if held:
            yield Span(held, run_s, start_s, math.inf)

    def classify(self, span: Span) -> Iterator[TimedWindow | Damage]:
        """Yield the span's windows. Unreadable audio yields a `Damage`, before the windows that it spoils."""
        # Reading starts before the span, so that the resampler and the level meter are in the same state as they would
        # be in the whole run.
        first_s = max(span.run_s, span.start_s - self._unit_s())
        timed = None

        def in_span(windows: list[TimedWindow]) -> list[TimedWindow]:
            return [w for w in windows if span.start_s <= w.window.offset_s + EPSILON_S < span.end_s]

        for placed in span.pieces:
            at_s, last_s = max(first_s, placed.offset_s), span.end_s + self._margin_s()
            try:
                with self.reading.open(placed.piece.path) as audio:
                    timed = timed or self._pipeline(placed, audio.sample_rate, first_s)
                    to_file_s = placed.piece.from_s - placed.offset_s
                    end_s = None if placed.piece.duration_s is None else to_file_s + min(last_s, placed.end_s)
                    for block in audio.blocks(self.classifier.window_s, to_file_s + at_s, end_s):
                        at_s += len(block) / audio.sample_rate
                        yield from in_span(timed.push(block))
            except UatrError as error:
                yield Damage(at_s, placed.end_s, str(error))
                if (
                    placed is not span.pieces[-1]
                    and placed.piece.sample_rate >= self.classifier.manifest.min_sample_rate
                ):
                    # Zeros keep the next file's windows in their places.
                    timed = timed or self._pipeline(placed, placed.piece.sample_rate, first_s)
                    for block in _zeros(placed.end_s - at_s, placed.piece.sample_rate):
                        yield from in_span(timed.push(block))
        if timed:
            yield from in_span(timed.finish(fill_short=span.begins_its_run))

    def _pipeline(self, placed: Placed, sample_rate: int, start_s: float) -> TimedPipeline:
        try:
            pipeline = self.classifier.pipeline(
                sample_rate, overlap=self.overlap, start_s=start_s, metered=self.metered, response_db=self.response_db
            )
        except UatrError as error:
            raise UatrError(f"{placed.piece.file}: {error}") from error
        return TimedPipeline(pipeline)

    def _unit_s(self) -> int:
        """Return the shortest whole number of seconds that is also a whole number of hops between windows."""
        settings = self.classifier.manifest.front_end
        return math.lcm(hop_of(settings, self.overlap), settings.sample_rate) // settings.sample_rate

    def _margin_s(self) -> float:
        """Return how far past a span's end to read, so that the span's last window is complete."""
        return self.classifier.window_s + 1


def _zeros(seconds: float, sample_rate: int) -> Iterator[Samples]:
    whole, rest = divmod(round(seconds * sample_rate), sample_rate)
    return itertools.chain(itertools.repeat(np.zeros(sample_rate, np.float32), whole), [np.zeros(rest, np.float32)])

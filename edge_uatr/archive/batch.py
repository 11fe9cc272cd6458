"""Classifying many files, or one long one, on all cores and in constant memory."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edge_uatr.audio.reader import AudioFile, Raw
from edge_uatr.common import parallel
from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages.builder import TimedWindow
from edge_uatr.core.pipeline import Metering
from edge_uatr.model.classifier import Classifier
from edge_uatr.model.timing import TimedPipeline

SPAN_WINDOWS = 200
LEAST_BYTES_FOR_WORKERS = 20_000_000


class Span(NamedTuple):
    """The windows of a file that start from `start_s` up to `end_s`."""

    path: Path
    start_s: int = 0
    end_s: float = math.inf
    margin_s: int = 0
    """Read this much more on either side, so that the resampler gives what it would for the whole file."""


class SpanResult(NamedTuple):
    """What a worker found in one span."""

    windows: list[TimedWindow]
    error: UatrError | None
    """What stopped the span after those windows."""


@dataclass(frozen=True)
class FileBatch:
    """Classifies files with one model and one set of options."""

    classifier: Classifier
    overlap: float = 0.0
    channel: int = 1
    raw: Raw | None = None
    metering: Metering = "ships"

    def open(self, path: Path) -> AudioFile:
        return AudioFile(path, self.channel, self.raw)

    def run(
        self, paths: Sequence[Path], jobs: int | None = None
    ) -> Iterator[tuple[AudioFile, Iterator[TimedWindow]] | UatrError]:
        """For each file in order: it and its windows, which may raise `UatrError`; or why it cannot be opened."""
        worth_it = jobs != 1 and sum(path.stat().st_size for path in paths if path.is_file()) > LEAST_BYTES_FOR_WORKERS
        plans, ahead = itertools.tee(self._spans(path) if worth_it else [] for path in paths)
        with closing(parallel.mapped(self._work, itertools.chain.from_iterable(ahead), jobs)) as results:
            for path, spans in zip(paths, plans, strict=True):
                own = itertools.islice(results, len(spans))
                try:
                    audio = self.open(path)
                except UatrError as error:
                    yield error
                else:
                    with audio:
                        yield audio, _joined(own) if spans else self._windows(audio, Span(path))
                deque(own, maxlen=0)  # What is left of a file that broke off.

    def _work(self, span: Span) -> SpanResult:
        windows: list[TimedWindow] = []
        try:
            with self.open(span.path) as audio:
                windows.extend(self._windows(audio, span))
        except UatrError as error:
            return SpanResult(windows, error)
        return SpanResult(windows, None)

    def _windows(self, audio: AudioFile, span: Span) -> Iterator[TimedWindow]:
        first_s = max(0, span.start_s - span.margin_s)
        last_s = None if span.end_s == math.inf else span.end_s + self.classifier.window_s + 1
        try:
            pipeline = self.classifier.pipeline(
                audio.sample_rate, overlap=self.overlap, start_s=first_s, metering=self.metering
            )
        except UatrError as error:
            raise UatrError(f"{audio.path}: {error}") from error
        timed = TimedPipeline(pipeline)

        def within(windows: list[TimedWindow]) -> list[TimedWindow]:
            return [each for each in windows if span.start_s - 1e-6 <= each.window.offset_s < span.end_s - 1e-6]

        for block in audio.blocks(self.classifier.window_s, first_s, last_s):
            yield from within(timed.push(block))
        yield from within(timed.finish(fill_short=not span.start_s))

    def _spans(self, path: Path) -> list[Span]:
        """The file cut where windows and whole seconds begin together; none if it has to be read in one go."""
        settings = self.classifier.manifest.front_end
        try:
            if not path.is_file():
                return []
            with self.open(path) as audio:
                hop = self.classifier.pipeline(audio.sample_rate, overlap=self.overlap).hop
        except UatrError:
            return []
        unit_s = math.lcm(hop, settings.sample_rate) // settings.sample_rate
        longest_s = SPAN_WINDOWS * hop / settings.sample_rate
        if audio.duration_s is not None and audio.duration_s <= 2 * longest_s:
            return [Span(path)]
        if not (audio.duration_s and audio.seeks_exactly and unit_s <= longest_s / 4):
            return []
        span_s = int(longest_s // unit_s) * unit_s
        starts = range(0, int(audio.duration_s) - span_s // 2, span_s)
        return [Span(path, start, end, unit_s) for start, end in zip(starts, [*starts[1:], math.inf], strict=True)]


def _joined(spans: Iterable[SpanResult]) -> Iterator[TimedWindow]:
    for windows, error in spans:
        yield from windows
        if error:
            raise error

"""Classifying many files, or one long one, on all cores and in constant memory."""

import math
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edge_uatr.audiofile import AudioFile, Raw
from edge_uatr.classifier import Classifier
from edge_uatr.core.pipeline import Metering
from edge_uatr.errors import UatrError
from edge_uatr.stream import Timed, TimedPipeline

if TYPE_CHECKING:
    from concurrent.futures import Future

SPAN_WINDOWS = 200
LEAST_BYTES_FOR_WORKERS = 20_000_000


class Span(NamedTuple):
    """The windows of a file that start from `start_s` up to `end_s`."""

    path: Path
    start_s: int = 0
    end_s: float = math.inf
    margin_s: int = 0
    """Read this much more on either side, so that the resampler gives what it would for the whole file."""


@dataclass(frozen=True)
class Batch:
    classifier: Classifier
    overlap: float = 0.0
    channel: int = 1
    raw: Raw | None = None
    metering: Metering = "ships"

    def open(self, path: Path) -> AudioFile:
        return AudioFile(path, self.channel, self.raw)

    def run(
        self, paths: Sequence[Path], jobs: int | None = None
    ) -> Iterator[tuple[AudioFile, Iterator[Timed]] | UatrError]:
        """For each file in order: it and its windows, which may raise `UatrError`; or why it cannot be opened."""
        jobs = jobs or len(os.sched_getaffinity(0))
        worth_it = jobs > 1 and sum(path.stat().st_size for path in paths if path.is_file()) > LEAST_BYTES_FOR_WORKERS
        with ExitStack() as stack:
            workers = stack.enter_context(_Workers(self, paths, jobs)) if worth_it else None
            for index, path in enumerate(paths):
                try:
                    audio = self.open(path)
                except UatrError as error:
                    yield error
                    continue
                with audio:
                    shared = workers.windows(index) if workers else None
                    yield audio, shared or self.windows(audio, Span(path))

    def windows(self, audio: AudioFile, span: Span) -> Iterator[Timed]:
        first_s = max(0, span.start_s - span.margin_s)
        last_s = None if span.end_s == math.inf else span.end_s + self.classifier.window_s + 1
        try:
            pipeline = self.classifier.pipeline(
                audio.sample_rate, overlap=self.overlap, start_s=first_s, metering=self.metering
            )
        except UatrError as error:
            raise UatrError(f"{audio.path}: {error}") from error
        timed = TimedPipeline(pipeline)

        def within(windows: list[Timed]) -> list[Timed]:
            return [each for each in windows if span.start_s - 1e-6 <= each.window.offset_s < span.end_s - 1e-6]

        for block in audio.blocks(self.classifier.window_s, first_s, last_s):
            yield from within(timed.push(block))
        yield from within(timed.finish(fill_short=not span.start_s))

    def spans(self, path: Path) -> list[Span]:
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


_batch: Batch
"""Set before the fork, because a loaded model cannot be pickled."""


def _work(span: Span) -> tuple[list[Timed], UatrError | None]:
    done: list[Timed] = []
    try:
        with _batch.open(span.path) as audio:
            done.extend(_batch.windows(audio, span))
    except UatrError as error:
        return done, error
    return done, None


class _Workers:
    """Keeps a few spans ahead of the reader, who takes the files in order."""

    def __init__(self, batch: Batch, paths: Sequence[Path], jobs: int) -> None:
        from concurrent.futures import ProcessPoolExecutor

        global _batch
        _batch = batch
        context = multiprocessing.get_context("fork")
        self._pool = ProcessPoolExecutor(jobs, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
        self._spans = ((index, span) for index, path in enumerate(paths) for span in batch.spans(path))
        self._ahead: deque[tuple[int, Future[tuple[list[Timed], UatrError | None]]]] = deque()
        for _ in range(2 * jobs):
            self._submit()

    def __enter__(self) -> "_Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def windows(self, index: int) -> Iterator[Timed] | None:
        while self._ahead and self._ahead[0][0] < index:
            self._next().cancel()
        return self._results(index) if self._ahead and self._ahead[0][0] == index else None

    def _results(self, index: int) -> Iterator[Timed]:
        while self._ahead and self._ahead[0][0] == index:
            done, error = self._next().result()
            yield from done
            if error:
                raise error

    def _next(self) -> "Future[tuple[list[Timed], UatrError | None]]":
        self._submit()
        return self._ahead.popleft()[1]

    def _submit(self) -> None:
        if following := next(self._spans, None):
            self._ahead.append((following[0], self._pool.submit(_work, following[1])))

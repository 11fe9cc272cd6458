"""Classifying all the audio of a collection of files, in order, on all cores and in constant memory.

A stream is the audio of one recorder. A run is a part of a stream that has no hole. Runs are cut into spans, and a task
is a list of spans that one worker process classifies.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing

from edge_uatr.archive.calibration_tone import without_leading_tone
from edge_uatr.archive.spans import Damage, Span, SpanClassifier
from edge_uatr.audio.joining import Collection, Placed
from edge_uatr.audio.survey import Piece
from edge_uatr.common import parallel
from edge_uatr.core.messages.builder import TimedWindow

TASK_S = 500.0
"""Short spans are gathered into one task until the task holds this much audio."""
LONGEST_TASK_S = 4000.0
"""The main process itself classifies any span that is longer than this, one window at a time."""
LEAST_S_FOR_WORKERS = 900.0
"""Worker processes are started only for a collection that holds more audio than this."""

Event = Placed | TimedWindow
"""An event is a piece of a file or a classified window. A piece comes before any window that starts in it."""


def events_of(collection: Collection, spans: SpanClassifier, jobs: int | None = None) -> Iterator[Event]:
    """Yield the collection's pieces and windows in order. Unreadable audio goes to `collection.fail` and is skipped."""
    run = None
    for span, found in _classified(spans, collection, jobs):
        if span.begins_its_run or not run:
            run = _Run(collection, spans.classifier.window_s)
        yield from run.events_of(span, found)


def _classified(
    spans: SpanClassifier, collection: Collection, jobs: int | None
) -> Iterator[tuple[Span, Iterable[TimedWindow | Damage]]]:
    """Yield each span in order, with its windows and any damage that was found in it."""
    tasks, ahead = itertools.tee(_tasks(spans.cut(collection)))

    def work(task: list[Span]) -> list[list[TimedWindow | Damage]]:
        return [list(spans.classify(span)) for span in task if _fits_a_task(span)]

    with closing(parallel.mapped(work, ahead, jobs if collection.duration_s > LEAST_S_FOR_WORKERS else 1)) as results:
        for task, done in zip(tasks, map(iter, results), strict=True):
            for span in task:
                yield span, next(done) if _fits_a_task(span) else spans.classify(span)


class _Run:
    """Joins the results of the spans of one run, and reports the run's damaged files."""

    def __init__(self, collection: Collection, window_s: float) -> None:
        self._collection, self._window_s = collection, window_s
        self._announced_s = -math.inf
        """This is the offset of the last piece that was yielded. Spans can share a piece, which must come only once."""
        self._damage = deque[Damage](maxlen=64)

    def events_of(self, span: Span, found: Iterable[TimedWindow | Damage]) -> Iterator[Event]:
        yield from (placed for placed in span.pieces if placed.offset_s > self._announced_s)
        self._announced_s = span.pieces[-1].offset_s
        windows = self._undamaged(found)
        yield from self._first_windows(windows, span.pieces[0].piece) if span.begins_its_run else windows

    def _undamaged(self, found: Iterable[TimedWindow | Damage]) -> Iterator[TimedWindow]:
        """Report each damaged piece once, and drop the windows that overlap the damage.

        A file is used only up to its first damage, although a later span may find readable audio beyond the damage.
        """
        for each in found:
            if not isinstance(each, Damage):
                if not any(d.from_s < each.window.end_s and each.window.offset_s < d.to_s for d in self._damage):
                    yield each
            elif all(known.to_s != each.to_s for known in self._damage):
                self._damage.append(each)
                self._collection.fail(each.message)

    def _first_windows(self, windows: Iterator[TimedWindow], piece: Piece) -> Iterator[TimedWindow]:
        """Yield a run's first windows without any calibration tone, or report that the file is too short."""
        is_empty = True
        for window in windows if piece.duration_s is None else without_leading_tone(windows):
            is_empty = False
            yield window
        if is_empty and not (self._damage or piece.is_burst):
            self._collection.fail(f"{piece.file} is too short: this model needs {self._window_s / 2:g} s or more.")


def _fits_a_task(span: Span) -> bool:
    """Whether a worker can classify this span. The main process takes a pipe, and any span that is too long."""
    return span.pieces[0].piece.duration_s is not None and span.duration_s <= LONGEST_TASK_S


def _tasks(spans: Iterable[Span]) -> Iterator[list[Span]]:
    task, task_s = [], 0.0
    for span in spans:
        task.append(span)
        task_s += max(span.duration_s, 3)
        if task_s >= TASK_S:
            yield task
            task, task_s = [], 0.0
    if task:
        yield task

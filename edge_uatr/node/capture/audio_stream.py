"""Turning a source's blocks of audio into classified windows, across gaps and changes of model."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.levels import Response
from edge_uatr.core.messages.builder import Stamp, TimedWindow
from edge_uatr.model.classifier import Classifier
from edge_uatr.model.modelfile import Model
from edge_uatr.model.timing import TimedPipeline
from edge_uatr.node.capture.source import AudioGapError, Block, Source
from edge_uatr.node.clock import Clock

NO_SAMPLES = np.empty(0, np.float32)

log = logging.getLogger(__name__)


class Chunk(NamedTuple):
    """Some audio, and the windows that it completed."""

    windows: list[TimedWindow]
    blocks: Sequence[Samples] = ()
    """The new blocks of audio that went into the pipeline."""
    restart: tuple[float, int] | None = None
    """The offset and the sample rate of the blocks, if they are the first of the run or the first after a hole."""


class AudioStatus(NamedTuple):
    """The state of an `AudioStream` at one moment."""

    source: str | None
    sample_rate: int | None
    gaps: int
    settled_s: float
    """The offset before which all audio is either in a window or lost."""


class AudioStream:
    """Reads the node's source and runs the pipeline on its audio.

    An offset is the number of seconds since the audio began, and goes on counting through gaps. Every block ties the
    offsets to the clock anew, so a sound card's drift cannot build up.
    """

    def __init__(self, source: Source, overlap: float, model: Model, clock: Clock, response_db: Response = ()) -> None:
        self.problem: str | None = None
        """Why no audio is coming, or None if it is."""
        self.sample_rate: int | None = None
        self.ended = False
        self._clock, self._gaps = clock, 0
        self._overlap, self._classifier = overlap, Classifier(model)
        self._source, self._response_db = source, response_db
        if self._source.sample_rate:
            self._classifier.check(self._source.sample_rate)
        self._timed: TimedPipeline | None = None
        self._blocks: list[Samples] = []
        self._carried = NO_SAMPLES
        """The samples that the previous model's pipeline had not used yet, which the new pipeline gets first."""
        self._restart: tuple[float, int] | None = None
        self._end_s, self._end_monotonic_s = 0.0, self._clock.monotonic_s()

    @property
    def offset_s(self) -> float:
        """The present moment, as an offset."""
        return self._end_s + (self._clock.monotonic_s() - self._end_monotonic_s if self.problem else 0)

    def stamp_at(self, offset_s: float) -> Stamp:
        """Return the UTC time of an offset."""
        return self._clock.stamp(self._end_monotonic_s - (self._end_s - offset_s))

    def listen(self) -> Chunk:
        """Wait a moment for audio. The chunk is empty until there is enough for a window, or the audio breaks off."""
        try:
            block = self._source.read()
        except EOFError:
            self.ended = True
            return self.flush(fill_short=True)
        except AudioGapError as error:
            return self._break_off(str(error))
        if not block:
            return Chunk([])
        try:
            timed = self._timed = self._timed or self._begin(block)
        except UatrError as error:
            return self._break_off(str(error))
        self._end_s += len(block.samples) / block.sample_rate
        self._end_monotonic_s = block.end_s
        self._blocks.append(block.samples)
        # Caches go cold between blocks, so it is cheaper to do all of a window's work in one go.
        if len(self._carried) + sum(map(len, self._blocks)) <= timed.pipeline.missing:
            return Chunk([])
        return self._push(timed)

    def flush(self, fill_short: bool = False) -> Chunk:
        """Process the waiting audio and end the pipeline, so that no window spans a hole."""
        timed, self._timed = self._timed, None
        if not timed:
            return Chunk([])
        chunk = self._push(timed)
        return chunk._replace(windows=chunk.windows + timed.finish(fill_short=fill_short))

    def change_model(self, model: Model) -> None:
        """Switch to another model, whose first window starts where the old model's next window would have started."""
        self._classifier = Classifier(model)
        if old := self._timed:
            start_s, samples = old.pipeline.pending()
            try:
                self._timed = self._pipeline(old.pipeline.sample_rate, start_s)
                self._carried = np.concatenate((samples, self._carried))
            except UatrError as error:
                self._timed, self._blocks, self._carried, self.problem = None, [], NO_SAMPLES, str(error)

    def status(self) -> AudioStatus:
        settled_s = self._timed.pipeline.next_offset_s if self._timed else self.offset_s if self.problem else 0
        return AudioStatus(self._source.name, self.sample_rate, self._gaps, settled_s)

    def close(self) -> None:
        self._source.close()

    def _break_off(self, problem: str) -> Chunk:
        if self._timed:
            self._gaps += 1
        if problem != self.problem:
            log.warning("No audio: %s", problem)
        self.problem = problem
        return self.flush()

    def _begin(self, block: Block) -> TimedPipeline:
        """Start a pipeline for the first block of the run, or for the first block after a hole."""
        began_s = block.end_s - len(block.samples) / block.sample_rate
        hole_s = max(0, began_s - self._end_monotonic_s) if self.problem else 0
        start_s = self._end_s + hole_s
        timed = self._pipeline(block.sample_rate, start_s)
        log.info('Hearing "%s" at %d Hz.', self._source.name, block.sample_rate)
        self.problem, self.sample_rate = None, block.sample_rate
        self._end_s, self._restart = start_s, (start_s, block.sample_rate)
        return timed

    def _pipeline(self, sample_rate: int, start_s: float) -> TimedPipeline:
        return TimedPipeline(
            self._classifier.pipeline(
                sample_rate, overlap=self._overlap, start_s=start_s, metered=True, response_db=self._response_db
            )
        )

    def _push(self, timed: TimedPipeline) -> Chunk:
        windows = [window for block in (self._carried, *self._blocks) for window in timed.push(block)]
        chunk = Chunk(windows, self._blocks, self._restart)
        self._restart, self._blocks, self._carried = None, [], NO_SAMPLES
        return chunk

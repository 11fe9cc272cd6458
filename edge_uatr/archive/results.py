"""Turning classified windows into the messages that `classify` prints, each with its file and its offset in the file.

A stream is the audio of one recorder, and a piece is a part of one file that has no hole.
"""

import bisect
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from edge_uatr.archive.batch import Event
from edge_uatr.audio.joining import Placed
from edge_uatr.audio.survey import Piece
from edge_uatr.common.files import as_text
from edge_uatr.core import messages
from edge_uatr.core.levels import Response, Scale
from edge_uatr.core.messages.builder import MessageBuilder, Sender, Stamp, TimedWindow
from edge_uatr.core.passages.report import Passage
from edge_uatr.core.passages.steps import KEPT_STEPS, STEP_S
from edge_uatr.core.record.recorder import Minute, Recorder
from edge_uatr.core.verdict import Window
from edge_uatr.core.waters import WITHHELD
from edge_uatr.model.classifier import Classifier

EPSILON_S = 1e-6
"""Offsets are compared with this tolerance, so that rounding cannot put a window into the piece before its own."""
MANY_WINDOWS = 6
"""If a stream has this many windows that sound like a ship, but no passage, the log gives `WHY_NO_PASSAGE`."""
WHY_NO_PASSAGE = (
    "A passage needs the level to swell by 6 dB. A recorder's automatic gain control flattens that swell, "
    "and a far or steady ship makes none."
)

log = logging.getLogger(__name__)


class Result(NamedTuple):
    """A message, and the further facts about it that the output formats need."""

    message: messages.Window | messages.Passage
    source: Window | Passage
    """The message was made from this window or passage, whose offsets count from the start of the stream."""
    placed: Placed
    """The window or passage starts in this piece."""
    end_to_end_s: tuple[float, float]
    """These are the start and end of the window or passage, with all the files laid end to end."""
    scale: Scale
    rise_db: float | None = None
    """A window's level is this far above the site's quiet level."""
    picture: messages.Picture | None = None
    """Only the message that ends a ship's passage may have a picture."""
    loudest: tuple[Piece, float] | None = None
    """At the end of a ship's passage, this holds the piece and the time of the passage's loudest moment."""


class Recorded(NamedTuple):
    """A batch of minutes from the minute-by-minute record of one stream's sound."""

    minutes: list[Minute]
    name: str
    """This names the node that made the files, or else the recorder, or else the one undated file."""
    scale: Scale
    is_dated: bool
    """If this is false, the minutes' times are offsets in the stream and not seconds since 1970."""
    is_synced: bool | None
    """This says whether the clock was synchronised, for a node's clip. For any other file the answer is None."""


class Wanted(NamedTuple):
    """What the user asked for, beyond windows and passages."""

    full_scale_db: float | None = None
    response_db: Response = ()
    """The windows' levels have already been corrected for this frequency response of the hydrophone."""
    rise: bool = False
    """If this is true, each window's `Result` gets a `rise_db`."""
    on_record: Callable[[Recorded], None] | None = None
    """If this function is given, the minute-by-minute record of the sound is made and passed to it."""


class _LaidPiece(NamedTuple):
    """A piece, and where its file begins when all the files are laid end to end."""

    placed: Placed
    end_to_end_s: float


class _Stream:
    """Follows the passages in one recorder's windows, and makes the messages for both."""

    def __init__(self, first: Placed, classifier: Classifier, sender: Sender, wanted: Wanted) -> None:
        self.number, tag = first.stream, first.piece.tag
        self._scale = Scale(wanted.full_scale_db or (tag.full_scale_db if tag else None), wanted.response_db)
        self._builder = MessageBuilder(sender, classifier.model.id, self._stamp_at, self._scale)
        self._tracker = classifier.tracker(bridges_holes=True)
        self._wanted, self._first = wanted, first
        self._recorder = Recorder(self._tracker, self._scale, self._time_at, classifier.model.id, holes_are_lost=False)
        self._pieces: list[_LaidPiece] = []
        self._faults_in: Placed = first
        self._windows, self._faults = 0, Counter[str]()
        self.passages = self.ship_windows = 0

    def add(self, laid: _LaidPiece) -> None:
        self._pieces.append(laid)
        # Old pieces can be dropped, because no passage starts before the oldest step that the tracker keeps.
        if len(self._pieces) % 256 == 0:
            oldest_s = laid.end_to_end_s - 2 * KEPT_STEPS * STEP_S
            del self._pieces[: max(0, bisect.bisect(self._pieces, oldest_s, key=lambda p: p.end_to_end_s) - 1)]

    def push(self, timed: TimedWindow) -> Iterator[Result]:
        window = timed.window
        message, passages = (
            self._builder.window(timed),
            self._tracker.push(window) if window.fault or window.seconds else [],
        )
        self.ship_windows += bool(window.seconds) and window.is_ship
        result = self._located(message, window)
        self._count_fault(result.placed, window)
        yield result._replace(rise_db=self._tracker.rise_db) if self._wanted.rise and not window.fault else result
        yield from map(self._passage_result, passages)
        if self._wanted.on_record:
            self._recorder.push(window, message.latency_ms, message.energy_uwh)
            self._send_minutes(self._recorder.take_decided())

    def close(self) -> Iterator[Result]:
        self._report_faults()
        yield from map(self._passage_result, self._tracker.finish())
        self._send_minutes(self._recorder.waiting())

    def _passage_result(self, passage: Passage) -> Result:
        result = self._located(message := self._builder.passage(passage), passage)
        if not message.is_a_ships_end:
            return result
        self.passages += 1
        loudest = self._piece_at(passage.loudest_offset_s).placed.piece, self._time_at(passage.loudest_offset_s)
        return result._replace(picture=passage.picture and self._builder.picture(passage.picture), loudest=loudest)

    def _send_minutes(self, minutes: list[Minute]) -> None:
        if minutes and self._wanted.on_record:
            piece, tag = self._first.piece, self._first.piece.tag
            name, is_synced = (tag.node, tag.clock_synced) if tag else (self._first.recorder, None)
            self._wanted.on_record(Recorded(minutes, name, self._scale, piece.start is not None, is_synced))

    def _time_at(self, offset_s: float) -> float:
        time = self._stamp_at(offset_s).time
        return time.timestamp() if time else offset_s

    def _piece_at(self, offset_s: float) -> _LaidPiece:
        index = bisect.bisect(self._pieces, offset_s + EPSILON_S, key=lambda laid: laid.placed.offset_s)
        return self._pieces[max(0, index - 1)]

    def _stamp_at(self, offset_s: float) -> Stamp:
        """Return the time at an offset in the stream.

        The time counts from the start of the file that holds the offset, so that a recorder's clock drift does not
        build up over months.
        """
        placed = self._piece_at(offset_s).placed
        start, tag = placed.piece.start, placed.piece.tag
        time = None if start is None else datetime.fromtimestamp(round(start + offset_s - placed.offset_s, 3), UTC)
        return Stamp(time, tag.clock_synced if tag else None)

    def _located(self, message: messages.Window | messages.Passage, source: Window | Passage) -> Result:
        """Set the message's file, change its offsets to count from the start of the file, and return its result."""
        end_s = source.offset_s + source.duration_s
        first, last = self._piece_at(source.offset_s), self._piece_at(end_s - 0.01)
        to_file_s = first.placed.piece.from_s - first.placed.offset_s
        message.file, message.offset_s = (
            as_text(first.placed.piece.file),
            max(0.0, round(source.offset_s + to_file_s, 3)),
        )
        if isinstance(message, messages.Passage) and message.loudest_offset_s is not None:
            message.loudest_offset_s = round(message.loudest_offset_s + to_file_s, 3)
        laid_end_s = last.end_to_end_s + last.placed.piece.from_s + end_s - last.placed.offset_s
        return Result(message, source, first.placed, (first.end_to_end_s + message.offset_s, laid_end_s), self._scale)

    def _count_fault(self, placed: Placed, window: Window) -> None:
        if placed.piece.file != self._faults_in.piece.file:
            self._report_faults()
            self._faults_in = placed
        self._windows += 1
        if window.fault:
            self._faults[window.fault] += 1

    def _report_faults(self) -> None:
        if self._faults:
            counts = ", ".join(f"{count} {fault}" for fault, count in self._faults.items())
            remedy = " Is the hydrophone on another --channel?" if self._faults["dead"] == self._windows else ""
            log.warning(
                "%s has faults: %s, of %d windows.%s", self._faults_in.piece.file, counts, self._windows, remedy
            )
        self._windows, self._faults = 0, Counter()


def results_of(events: Iterable[Event], classifier: Classifier, wanted: Wanted) -> Iterator[Result]:
    """Yield a result for each window and passage. Each stream starts with no history of its site's quiet level."""
    sender, stream, laid, withheld = Sender("classify"), None, None, Counter[bool]()
    unexplained = 0

    def closed(ended: _Stream | None) -> Iterator[Result]:
        nonlocal unexplained
        if ended:
            yield from ended.close()
            unexplained += ended.ship_windows if ended.ship_windows >= MANY_WINDOWS and not ended.passages else 0

    for event in events:
        if isinstance(event, Placed):
            if not stream or event.stream != stream.number:
                yield from closed(stream)
                stream = _Stream(event, classifier, sender, wanted)
            stream.add(laid := _laid_after(laid, event))
        elif stream:
            if event.window.is_ship:
                withheld[event.window.is_type_withheld] += 1
            yield from stream.push(event)
    yield from closed(stream)
    if unexplained and classifier.manifest.background:
        log.info("%d windows sounded like a ship, and made no passage. %s", unexplained, WHY_NO_PASSAGE)
    if withheld[True] > withheld.total() / 10:
        log.info("%d of %d windows with a ship are `vessel`: %s", withheld[True], withheld.total(), WITHHELD)


def _laid_after(before: _LaidPiece | None, placed: Placed) -> _LaidPiece:
    """Lay a piece's file after the file of the piece `before`, unless both pieces are parts of one file."""
    if not before:
        return _LaidPiece(placed, 0.0)
    last = before.placed.piece
    is_same_file = placed.piece.file == last.file and placed.piece.from_s > last.from_s
    return _LaidPiece(placed, before.end_to_end_s + (0 if is_same_file else last.from_s + (last.duration_s or 0)))

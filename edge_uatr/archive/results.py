"""From streams of windows to the messages that `classify` prints, each with its file and its offset there."""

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
MANY_WINDOWS = 6
WHY_NO_PASSAGE = (
    "A passage needs the level to swell by 6 dB. A recorder's automatic gain control flattens that swell, "
    "and a far or steady ship makes none."
)

log = logging.getLogger(__name__)


class Result(NamedTuple):
    """A message, with what the output formats need to know beyond it."""

    message: messages.Window | messages.Passage
    source: Window | Passage
    """What it was made from. Its offsets are the stream's."""
    placed: Placed
    """Where it starts."""
    end_to_end_s: tuple[float, float]
    """Its start and end, with all files laid end to end."""
    scale: Scale
    rise_db: float | None = None
    """How far a window is above the quiet."""
    picture: messages.Picture | None = None
    loudest: tuple[Piece, float] | None = None
    """For a passage's end, these are its picture, and the piece and the time of its loudest moment."""


class Recorded(NamedTuple):
    """Some minutes of one stream's record of the sound."""

    minutes: list[Minute]
    name: str
    """The node that made the files, or else the recorder, or else the one undated file."""
    scale: Scale
    is_dated: bool
    """If it is not, the minutes' times are offsets."""
    is_synced: bool | None


class Wanted(NamedTuple):
    """What the user asked for, beyond windows and passages."""

    full_scale_db: float | None = None
    response_db: Response = ()
    """What the windows' levels have been corrected for."""
    rise: bool = False
    """Whether each window's `Result` gets its `rise_db`."""
    on_record: Callable[[Recorded], None] | None = None
    """If this is given, the record of the sound is made and handed to it."""


class _Laid(NamedTuple):
    placed: Placed
    end_to_end_s: float
    """Of the start of its file."""


class _Stream:
    """The passages and messages of one recorder."""

    def __init__(self, first: Placed, classifier: Classifier, sender: Sender, wanted: Wanted) -> None:
        self.number, tag = first.stream, first.piece.tag
        self._scale = Scale(wanted.full_scale_db or (tag.full_scale_db if tag else None), wanted.response_db)
        self._builder = MessageBuilder(sender, classifier.model.id, self._stamp_at, self._scale)
        self._tracker = classifier.tracker(bridges_holes=True)
        self._wanted, self._first = wanted, first
        self._recorder = Recorder(self._tracker, self._scale, self._time_at, classifier.model.id, holes_are_lost=False)
        self._pieces: list[_Laid] = []
        self._faults_in: Placed = first
        self._windows, self._faults = 0, Counter[str]()
        self.passages = self.ship_windows = 0

    def add(self, laid: _Laid) -> None:
        self._pieces.append(laid)
        # No passage reaches back further than the tracker's steps.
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
        yield from map(self._of_passage, passages)
        if self._wanted.on_record:
            self._recorder.push(window, message.latency_ms, message.energy_uwh)
            self._hand_over(self._recorder.take_decided())

    def close(self) -> Iterator[Result]:
        self._report_faults()
        yield from map(self._of_passage, self._tracker.finish())
        self._hand_over(self._recorder.waiting())

    def _of_passage(self, passage: Passage) -> Result:
        result = self._located(message := self._builder.passage(passage), passage)
        if not message.is_a_ships_end:
            return result
        self.passages += 1
        loudest = self._at(passage.loudest_offset_s).placed.piece, self._time_at(passage.loudest_offset_s)
        return result._replace(picture=passage.picture and self._builder.picture(passage.picture), loudest=loudest)

    def _hand_over(self, minutes: list[Minute]) -> None:
        if minutes and self._wanted.on_record:
            piece, tag = self._first.piece, self._first.piece.tag
            name, is_synced = (tag.node, tag.clock_synced) if tag else (self._first.recorder, None)
            self._wanted.on_record(Recorded(minutes, name, self._scale, piece.start is not None, is_synced))

    def _time_at(self, offset_s: float) -> float:
        time = self._stamp_at(offset_s).time
        return time.timestamp() if time else offset_s

    def _at(self, offset_s: float) -> _Laid:
        index = bisect.bisect(self._pieces, offset_s + EPSILON_S, key=lambda laid: laid.placed.offset_s)
        return self._pieces[max(0, index - 1)]

    def _stamp_at(self, offset_s: float) -> Stamp:
        """By each file's own start, so that a recorder's drift does not build up over months."""
        placed = self._at(offset_s).placed
        start, tag = placed.piece.start, placed.piece.tag
        time = None if start is None else datetime.fromtimestamp(round(start + offset_s - placed.offset_s, 3), UTC)
        return Stamp(time, tag.clock_synced if tag else None)

    def _located(self, message: messages.Window | messages.Passage, source: Window | Passage) -> Result:
        end_s = source.offset_s + source.duration_s
        first, last = self._at(source.offset_s), self._at(end_s - 0.01)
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
    """Each stream starts with no history of its site."""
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
            stream.add(laid := _after(laid, event))
        elif stream:
            if event.window.is_ship:
                withheld[event.window.is_type_withheld] += 1
            yield from stream.push(event)
    yield from closed(stream)
    if unexplained and classifier.manifest.background:
        log.info("%d windows sounded like a ship, and made no passage. %s", unexplained, WHY_NO_PASSAGE)
    if withheld[True] > withheld.total() / 10:
        log.info("%d of %d windows with a ship are `vessel`: %s", withheld[True], withheld.total(), WITHHELD)


def _after(before: _Laid | None, placed: Placed) -> _Laid:
    if not before:
        return _Laid(placed, 0.0)
    last = before.placed.piece
    is_same_file = placed.piece.file == last.file and placed.piece.from_s > last.from_s
    return _Laid(placed, before.end_to_end_s + (0 if is_same_file else last.from_s + (last.duration_s or 0)))

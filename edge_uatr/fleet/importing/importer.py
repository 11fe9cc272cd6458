"""Classifying recordings, and adding the results to the history for the times that it does not cover yet."""

import hashlib
import itertools
import math
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import msgspec
from msgspec.structs import replace

from edge_uatr.archive.batch import events_of
from edge_uatr.archive.results import Recorded, Result, Wanted, results_of
from edge_uatr.archive.spans import SpanClassifier
from edge_uatr.audio.clip_tag import ClipTag
from edge_uatr.audio.joining import Collection
from edge_uatr.audio.overlaps import end_of, start_of
from edge_uatr.audio.survey import Piece
from edge_uatr.core.geography import Place
from edge_uatr.core.manifest import BACKGROUND
from edge_uatr.core.messages import Hydrophone, Passage, Position, decoded, topic
from edge_uatr.core.messages.builder import Sender
from edge_uatr.core.record.recorder import Minute
from edge_uatr.core.record.rows import Rows
from edge_uatr.core.record.summaries import summary_of
from edge_uatr.fleet.history import clips, imported, losses, matches, nodes, positions, record
from edge_uatr.fleet.history.intake import Intake, add_passage
from edge_uatr.fleet.history.passages import finding, writing
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.importing import clips as cutting
from edge_uatr.model.classifier import Classifier
from edge_uatr.mqtt.session import Received

WRITTEN_AT_ONCE = 180
"""About this many minutes of the record are written in one transaction, with their passages."""
UNENDED_S = 600.0
"""A passage whose end never came is taken to have lasted this much longer than is known."""
CONTEXT_S = 2 * 3600.0
"""Audio within this long of a gap in the record is classified too.

This extra audio establishes the site's quiet level, and completes a passage at the edge of the gap.
"""
LEFT_OVER_S = 12.0
"""A file counts as imported if the record covers all but this much of it.

Some audio is in no window, such as a file's calibration tone and its last seconds.
"""
EMPTY_SEA_EVERY_S = 3 * 3600
"""A clip of the empty sea is taken this often, for teaching."""
RECOVERED_TYPES = "passage", "summary", "picture", "clip"
"""Only messages of these types are taken from the outbox on a node's memory card."""

Change = Callable[[sqlite3.Connection], object]


@dataclass
class Imported:
    """What an import has added, and how much audio it passed over because the history held that time already."""

    passages: int = 0
    added_s: float = 0
    held_s: float = 0
    messages: int = 0


class _Envelope(msgspec.Struct):
    type: str
    node: str


class Importer:
    """An import into one node of a history.

    The node's record shows which times have been imported, so any import can safely be run again.
    """

    def __init__(self, history: FleetHistory, node: str, place: Place | None, hydrophone: Hydrophone) -> None:
        self.done = Imported()
        self._history, self._node, self._place, self._hydrophone = history, node, place, hydrophone
        self._sender = Sender(node)
        # The history keeps one calibration for each boot, so each calibration is imported under a boot id of its own.
        self._sender.boot = f"import{hashlib.sha256(msgspec.json.encode(hydrophone)).hexdigest()[:8]}"
        self._minutes: list[Minute] = []
        self._changes: list[Change] = []
        self._period, self._covered = (0.0, 0.0), imported.Coverage.of([])
        """These are the recordings' period, and what the record covered of it before the current recorder was added."""
        self._open_since, self._empty_sea_slot = math.inf, -1.0

    def recover(self, payloads: Iterable[bytes]) -> set[str]:
        """Store this node's messages from an outbox. Return the names of any other nodes with messages in it."""
        intake, others, remaining = Intake(self._history, math.inf, is_recovering=True), set[str](), iter(payloads)
        while batch := [(each, decoded(each, _Envelope)) for each in itertools.islice(remaining, 500)]:
            others |= {sent.node for _, sent in batch if sent and sent.node != self._node}
            own = [
                Received(0, 1, topic(sent.node, sent.type), payload, False)
                for payload, sent in batch
                if sent and sent.node == self._node and sent.type in RECOVERED_TYPES
            ]
            if own:
                self._history.write(partial(nodes.note_station, node=self._node))
                intake.store(own, is_caught_up=False)
        self.done.messages += intake.counts["stored"]
        return others

    def prepare(self, collection: Collection) -> None:
        """Store the node's own clips, and drop from the collection every piece that need not be classified."""
        collection.keep(_why_undated)
        self._take_clips(collection)
        start = min((start_of(placed.piece) for placed in collection), default=0)
        end = max((end_of(placed.piece) for placed in collection), default=0)
        if not end:
            return
        self._period = start, end
        self._history.write(partial(self._note_station, start=start, end=end))
        self._covered = self._history.read(lambda db: imported.recorded(db, self._node, start, end))
        lost = self._history.read(lambda db: losses.times_missing(db, losses.PASSAGES, self._node, start, end))
        gaps = [(time, time) for time in lost]
        gaps += [(start_of(placed.piece), end_of(placed.piece)) for placed in collection if self._is_new(placed.piece)]
        needed = imported.Coverage.of((first - CONTEXT_S, last + CONTEXT_S) for first, last in gaps)
        self.done.held_s = collection.duration_s
        collection.drop(lambda piece: not needed.seconds_in(start_of(piece), end_of(piece)))

    def run(
        self, collection: Collection, classifier: Classifier, jobs: int | None, report: Callable[[float], object]
    ) -> None:
        """Classify the collection and store the results. Now and then, `report` is called with the seconds done."""
        scale, done_s, latest = self._hydrophone.scale, 0.0, None
        spans = SpanClassifier(classifier, collection.reading, response_db=scale.response_db)
        wanted = Wanted(scale.full_scale_db, scale.response_db, on_record=self._take_minutes)
        for result in results_of(events_of(collection, spans, jobs), classifier, wanted):
            if latest is not None and result.placed.stream != latest:
                self._write(math.inf)
                self._covered = self._history.read(lambda db: imported.recorded(db, self._node, *self._period))
            latest = result.placed.stream
            if isinstance(result.message, Passage):
                self._take_passage(result.message, result, collection)
                continue
            self._take_empty_sea(result, collection)
            done_s += result.message.duration_s
            if len(self._minutes) > WRITTEN_AT_ONCE and self._minutes[WRITTEN_AT_ONCE].row.end[0] < self._open_since:
                self._write(self._open_since)
                report(done_s)
        self._write(math.inf)
        self.done.held_s = max(0, self.done.held_s - self.done.added_s)

    def _is_new(self, piece: Piece) -> bool:
        """Whether enough of the piece is missing from the record for the piece to be imported."""
        duration_s = piece.duration_s or 0
        return duration_s - self._covered.seconds_in(start_of(piece), end_of(piece)) > min(LEFT_OVER_S, duration_s / 2)

    def _note_station(self, db: sqlite3.Connection, start: float, end: float) -> None:
        nodes.note_station(db, self._node)
        record.note_calibration(db, self._node, self._sender.boot, self._hydrophone)
        if self._place and positions.note_stay(db, self._node, self._place, start, end):
            matches.ask_for_check(db, matches.Span(self._node, start, end))

    def _take_clips(self, collection: Collection) -> None:
        """Store the node's own clips. Drop all clips from the collection, since they are not part of the record."""
        for piece in (placed.piece for placed in collection):
            is_held = partial(clips.has, node=self._node, name=piece.path.name)
            if piece.tag and piece.tag.node == self._node and not self._history.read(is_held):
                self._changes.append(partial(nodes.note_station, node=self._node))
                self._keep(cutting.from_node_card(collection.reading, piece, piece.tag))
                self._write(math.inf)
        collection.drop(lambda piece: bool(piece.tag))

    def _take_minutes(self, recorded: Recorded) -> None:
        self._minutes += recorded.minutes

    def _take_passage(self, found: Passage, result: Result, collection: Collection) -> None:
        assert found.time
        self._open_since = math.inf if found.state == "end" else found.time.timestamp()
        if not (result.loudest and found.loudest_time):
            return
        piece, loudest = result.loudest
        around = found.time.timestamp() - CONTEXT_S / 2, loudest + CONTEXT_S / 2
        with self._history.reading() as db:
            is_lost = losses.times_missing(db, losses.PASSAGES, self._node, *around)
            is_known = finding.overlapping(db, self._node, loudest, loudest, UNENDED_S)
        if is_known or (self._covered.holds(loudest) and not is_lost):
            return
        own = {"node": self._node, "boot": self._sender.boot, "clock_synced": True}
        passage = replace(found, id=f"{self._sender.boot}-{found.time:%Y%m%dT%H%M%S}Z", file=None, **own)
        tag = self._tag(found.loudest_time, passage.label, passage.id)
        if clip := self._keep(cutting.around(collection.reading, piece, tag)):
            passage.clip = clip.name
        self._changes.append(partial(self._add_passage, passage=passage, around=around))
        if result.picture:
            picture = replace(result.picture, id=passage.id, **own)
            self._changes.append(partial(writing.keep_picture, picture=picture, payload=msgspec.json.encode(picture)))

    def _add_passage(self, db: sqlite3.Connection, passage: Passage, around: tuple[float, float]) -> None:
        if add_passage(db, passage, msgspec.json.encode(passage), is_imported=True):
            losses.note_filled_by_import(db, losses.PASSAGES, self._node, *around, most=1)
            self.done.passages += 1

    def _take_empty_sea(self, result: Result, collection: Collection) -> None:
        """Cut a clip at the first window of each `EMPTY_SEA_EVERY_S`, if the window is new and holds no ship."""
        window = result.message
        if window.time and (slot := window.time.timestamp() // EMPTY_SEA_EVERY_S) != self._empty_sea_slot:
            self._empty_sea_slot = slot
            is_empty = window.label == BACKGROUND and self._open_since == math.inf
            if is_empty and not self._covered.holds(window.time.timestamp()):
                self._keep(cutting.around(collection.reading, result.placed.piece, self._tag(window.time, BACKGROUND)))

    def _tag(self, time: datetime, label: str, passage: str | None = None) -> ClipTag:
        position = Position(*self._place) if self._place else None
        return ClipTag(1, self._node, time, True, label, passage, self._hydrophone.full_scale_db, position)

    def _keep(self, clip: cutting.CutClip | None) -> cutting.CutClip | None:
        if clip:
            span = matches.Span(self._node, clip.time, clip.time + clips.LONGEST_S)
            self._changes += [lambda db: clips.add(db, *clip), partial(matches.ask_for_check, span=span)]
        return clip

    def _write(self, until: float) -> None:
        """Write the pending changes, and the minutes of the record that end by `until`.

        The minutes of a passage that is still open are held back, so that an interrupted import finds the passage again
        when it resumes.
        """
        ready = list(itertools.takewhile(lambda minute: minute.row.end[0] <= until, self._minutes))
        changes, self._changes, self._minutes = self._changes, [], self._minutes[len(ready) :]
        for _, run in itertools.groupby(ready, lambda minute: minute.row.levels_db.shape):
            own = [(minute, row) for minute in run if (row := self._covered.outside(minute.row))]
            if own:
                changes.append(partial(self._add_record, minutes=[minute._replace(row=row) for minute, row in own]))
        if changes:
            self._history.write(lambda db: [change(db) for change in changes])

    def _add_record(self, db: sqlite3.Connection, minutes: list[Minute]) -> None:
        rows = Rows.joined([minute.row for minute in minutes])
        record.add(db, summary_of(minutes, self._sender, 0, True, self._hydrophone), rows)
        imported.note(db, self._node, rows)
        losses.note_filled_by_import(db, losses.SUMMARIES, self._node, float(rows.start[0]), float(rows.end[-1]))
        self.done.added_s += float(rows.recorded_s.sum())


def _why_undated(piece: Piece) -> str | None:
    if piece.start is not None:
        return None
    return f"{piece.file} has no time in its name or header, and is left out. See --time-pattern."

"""Turning recordings and an AIS log into the labelled rows of a data set."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from edge_uatr.ais.evidence import Reception
from edge_uatr.ais.matching import AROUND_S, Heard, Match, heard_in, match
from edge_uatr.ais.stretches import Radii, Stretch, stretches
from edge_uatr.ais.teaching import UNEXPLAINED_SOUND, Lesson, Sound, lesson
from edge_uatr.archive.batch import events_of
from edge_uatr.archive.results import Wanted, results_of
from edge_uatr.archive.spans import SpanClassifier
from edge_uatr.audio.joining import Collection, Placed
from edge_uatr.audio.pictures import Spectrogram, label_times, picture_path
from edge_uatr.audio.survey import Piece
from edge_uatr.common import parallel
from edge_uatr.core.geography import Place
from edge_uatr.core.levels import Scale
from edge_uatr.core.record.days import DAY_S
from edge_uatr.data.label import places
from edge_uatr.data.label.csv_file import UNEXPLAINED, LabelCsv, Row
from edge_uatr.data.label.notes import Interval, StreamNotes, append_or_merge, notes_by_stream
from edge_uatr.model.classifier import Classifier

# The user is shown these reasons for throwing audio away.
DEAD = "the audio was dead, stuck or too short"
TOO_SHORT = "too short to use"
SOUNDED_LIKE_A_SHIP = "a moment of empty sea sounded like a ship"

SHORTEST_ROW_S = 3.0
"""A stretch that is shorter than this is thrown away."""
SHORTEST_SOUND_S = 9.0
"""A shorter unexplained sound is not worth showing to the user, unless it lasts half of its file or more."""
SECTION_S = 3600.0
"""AIS is worked out at once for all of a stream's files that begin within one section of this length."""
LONGEST_PICTURE_S = 600.0
"""The spectrogram of an unexplained sound shows at most this much of its start."""


class _Picture(NamedTuple):
    """The spectrogram that is to be drawn of one unexplained sound, with the files that hold the sound."""

    path: Path
    interval: Interval
    pieces: list[Placed]


class _ShipSounds(NamedTuple):
    """What sounded like a ship in one stream. Each list is in order of time."""

    sounds: list[Interval]
    """These are all of the times that sounded like a ship, whether or not they were part of a passage."""
    passages: list[Interval]
    matches: dict[Interval, Match]
    """This holds each passage's match against AIS."""


@dataclass(frozen=True)
class LabelJob:
    """The AIS logs and the options that the user gave to `label`."""

    logs: Sequence[Path]
    position: Place | None
    radii: Radii
    trust_clock: bool = False
    trust_channel: bool = False
    """If true, the user has named the channel, so a file is labelled even if another channel is far louder."""


class AudioLabeller:
    """Labels a collection by AIS. What the model hears, and AIS does not explain, is left for the user to label."""

    def __init__(self, collection: Collection, job: LabelJob, out: LabelCsv) -> None:
        self._collection, self._job, self._out = collection, job, out
        collection.keep(lambda piece: places.why_unusable(piece, job.position, job.trust_clock))
        if not job.trust_channel:
            collection.keep(_why_not_this_channel)
        self._ais = places.read_ais(job.logs, collection, job.position, job.radii.empty)
        collection.keep(lambda piece: self._why_misdated(piece.file, piece.start or 0, piece.duration_s or 0))
        self._pictures: dict[tuple[int, Interval], _Picture] = {}

    def run(self, classifier: Classifier) -> None:
        events = events_of(self._collection, SpanClassifier(classifier, self._collection.reading))
        notes = notes_by_stream(results_of(events, classifier, Wanted()))
        for stream, pieces in itertools.groupby(self._collection, lambda placed: placed.stream):
            self._label_stream(pieces, notes[stream])
        for _ in parallel.mapped(self._draw, self._pictures.values(), None if len(self._pictures) > 2 else 1):
            pass

    def _why_misdated(self, file: str, start: float, duration_s: float) -> str | None:
        if places.overlaps(self._ais, start, start + duration_s, DAY_S):
            return None
        log_span = places.time_range_text(self._ais.earliest, self._ais.latest)
        return f"{file} is dated {datetime.fromtimestamp(start, UTC):%Y-%m-%d}, far outside the AIS log ({log_span})."

    def _label_stream(self, pieces: Iterable[Placed], notes: StreamNotes) -> None:
        heard = None
        for _, grouped in itertools.groupby(pieces, lambda placed: placed.offset_s // SECTION_S):
            first = (section := list(grouped))[0]
            place, start = places.place_of(first.piece, self._job.position), first.piece.start
            assert place and start is not None
            heard = heard or self._ship_sounds(first, place, notes)
            duration_s = section[-1].end_s - first.offset_s
            ais = self._ais.evidence(place, start, start + duration_s), partial(self._ais.was_receiving, place)
            by_ais = [
                each._replace(start_s=first.offset_s + each.start_s, end_s=first.offset_s + each.end_s)
                for each in (stretches(*ais, self._job.radii, start, duration_s) if duration_s else ())
            ]
            for placed in section:
                for stretch in _cropped_to_file(by_ais, placed):
                    if notes.has_windows:
                        self._label_stretch(placed, stretch, notes.faults, heard)
                    else:
                        self._out.thrown_s[DEAD] += stretch.end_s - stretch.start_s

    def _ship_sounds(self, first: Placed, place: Place, notes: StreamNotes) -> _ShipSounds:
        """Collect a stream's ship sounds, and match its passages against AIS.

        A clip that a node recorded of a passage is taken as one whole passage that is loudest in the middle.
        """
        passages = {interval: heard_in(passage) for interval, passage in notes.passages}
        if (tag := first.piece.tag) and tag.passage:
            start = tag.time.timestamp()
            passages = {Interval(0, first.end_s, tag.label): Heard(start, start + first.end_s, start + first.end_s / 2)}
        matches = {interval: self._match(place, each) for interval, each in passages.items()}
        return _ShipSounds(_merged([*notes.ship_windows, *passages]), sorted(passages), matches)

    def _match(self, place: Place, heard: Heard) -> Match:
        evidence = self._ais.evidence(place, heard.start - AROUND_S, heard.end + AROUND_S)
        is_received = self._ais.was_receiving(place, np.r_[heard.start : heard.end : 10, heard.end]).all()
        return match(evidence._replace(reception=Reception(bool(is_received))), heard, self._job.radii.empty)

    def _label_stretch(self, placed: Placed, whole: Stretch, faults: list[Interval], heard: _ShipSounds) -> None:
        """Cut a stretch that AIS has judged at its faults and at its ship sounds, and add each part."""
        by_ais = Lesson(whole.label, whole.why_not)
        for stretch, fault in _split(whole, faults):
            if fault:
                self._out.thrown_s[DEAD] += stretch.end_s - stretch.start_s
                continue
            parts = _parts_by_sound(stretch, heard)
            for (taught, interval), run in itertools.groupby(parts, lambda part: _lesson_of(by_ais, *part[1:])):
                first, *rest = (part for part, _, _ in run)
                joined = first._replace(end_s=(rest or [first])[-1].end_s, label=taught.label, why_not=taught.why_not)
                self._add(placed, joined, interval)

    def _add(self, placed: Placed, stretch: Stretch, unexplained: Interval | None) -> None:
        """Add the stretch as a row, or count it as thrown away. `unexplained` is the sound it is part of, if any."""
        piece, duration_s = placed.piece, stretch.end_s - stretch.start_s
        why_not = None if unexplained else stretch.why_not
        if unexplained and unexplained.end_s - unexplained.start_s < min(SHORTEST_SOUND_S, (piece.duration_s or 0) / 2):
            why_not = SOUNDED_LIKE_A_SHIP
        if why_not or duration_s < SHORTEST_ROW_S:
            self._out.thrown_s[why_not or TOO_SHORT] += duration_s
            return
        into_s, start = stretch.start_s - placed.offset_s, piece.start or 0
        row = Row(
            piece.path,
            str(stretch.label),
            start_s=piece.from_s + into_s,
            end_s=piece.from_s + into_s + duration_s,
            vessel=stretch.mmsi,
            range_km=stretch.range_km,
            speed_kn=stretch.knots,
            time=start + into_s,
            source="ais",
            site=piece.tag.node if piece.tag else "",
            channel=self._collection.reading.channel,
        )
        if unexplained:
            # The picture's name has the time, because recorders in different folders give their files the same names.
            time = datetime.fromtimestamp(start + unexplained.start_s - placed.offset_s, UTC)
            new = _Picture(self._out.pictures / f"{time:%Y%m%dT%H%M%SZ}_{piece.path.stem}.png", unexplained, [])
            picture = self._pictures.setdefault((placed.stream, unexplained), new)
            if placed.offset_s < unexplained.start_s + LONGEST_PICTURE_S and placed not in picture.pieces[-1:]:
                picture.pieces.append(placed)
            # The rows of one sound share a vessel, so that a split keeps them together.
            row = row._replace(label="", vessel=f"heard {picture.path.stem}", range_km=None, speed_kn=None)
            row = row._replace(source=UNEXPLAINED, heard_as=unexplained.label, spectrogram=picture.path)
        self._out.add(row)

    def _draw(self, picture: _Picture) -> None:
        path, (start_s, end_s, heard_as), pieces = picture
        figure = Figure((10, 4.5), layout="constrained")
        axes = figure.subplots()
        if pieces:
            first, span = pieces[0], (start_s, min(end_s, start_s + LONGEST_PICTURE_S))
            Spectrogram(pieces, self._collection.reading, *span).draw(axes, Scale())
            label_times(axes, (first.piece.start or 0) - first.offset_s)
            axes.set_title(f"{first.piece.path.name}: heard as {heard_as}, and no AIS ship fits", fontsize=10)
        figure.savefig(picture_path(path))


def _why_not_this_channel(piece: Piece) -> str | None:
    louder = piece.louder_channel
    if not louder:
        return None
    return (
        f"{piece.file} is not labelled, because another channel is far louder: "
        f"give --channel {louder}, or --channel 1 to insist."
    )


def _parts_by_sound(stretch: Stretch, heard: _ShipSounds) -> Iterator[tuple[Stretch, Sound, Interval | None]]:
    """Cut a stretch where what was heard changes.

    Yield each part, the kind of sound in that part, and the whole ship sound to which the part belongs, if any.
    """
    for loud, sound in _split(stretch, heard.sounds):
        for part, passage in _split(loud, heard.passages):
            if not passage:
                yield part, Sound.SHIP_OUTSIDE_A_PASSAGE if sound else Sound.NO_SHIP, sound
            elif (found := heard.matches[passage]).verdict == "none":
                yield part, Sound.PASSAGE_WITHOUT_AIS, sound
            else:
                fits = stretch.mmsi in found.fitting
                yield part, Sound.PASSAGE_OF_THE_NEAR_SHIP if fits else Sound.PASSAGE_IN_DOUBT, sound


def _lesson_of(by_ais: Lesson, sound: Sound, interval: Interval | None) -> tuple[Lesson, Interval | None]:
    """Return what a part may be labelled as and, only if the part is an unexplained sound, that sound's interval."""
    taught = lesson(by_ais, sound)
    return taught, interval if taught == UNEXPLAINED_SOUND else None


def _merged(intervals: list[Interval]) -> list[Interval]:
    sounds: list[Interval] = []
    for interval in sorted(intervals):
        append_or_merge(sounds, interval, 0)
    return sounds


def _cropped_to_file(found: list[Stretch], placed: Placed) -> Iterator[Stretch]:
    for stretch in found:
        start_s, end_s = max(stretch.start_s, placed.offset_s), min(stretch.end_s, placed.end_s)
        if start_s < end_s:
            yield stretch._replace(start_s=start_s, end_s=end_s)


def _split(stretch: Stretch, intervals: list[Interval]) -> Iterator[tuple[Stretch, Interval | None]]:
    """Cut a stretch at the edges of the intervals, and yield each part with the interval that covers it, or None.

    The intervals must be in order and must not overlap.
    """
    at_s = stretch.start_s
    for index in range(bisect.bisect(intervals, at_s, key=lambda interval: interval.end_s), len(intervals)):
        if (interval := intervals[index]).start_s >= stretch.end_s:
            break
        if interval.start_s > at_s:
            yield stretch._replace(start_s=at_s, end_s=interval.start_s), None
        start_s, at_s = max(at_s, interval.start_s), min(interval.end_s, stretch.end_s)
        yield stretch._replace(start_s=start_s, end_s=at_s), interval
    if at_s < stretch.end_s:
        yield stretch._replace(start_s=at_s), None

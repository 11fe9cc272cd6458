"""The faults, ship sounds and passages that the model found in each stream, which is a run of joined files."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_uatr.archive.results import Result
from edge_uatr.core.manifest import BACKGROUND
from edge_uatr.core.messages import Passage

LONGEST_PAUSE_S = 6.0
"""Windows that sound like a ship count as one sound if they are no further apart than this."""


class Interval(NamedTuple):
    """A span of time, in seconds from the start of a stream, with the label that the model gave it."""

    start_s: float
    end_s: float
    label: str = ""


@dataclass
class StreamNotes:
    """What the model found in one stream. Each list is in order of time."""

    faults: list[Interval] = field(default_factory=list)
    ship_windows: list[Interval] = field(default_factory=list)
    passages: list[tuple[Interval, Passage]] = field(default_factory=list)
    has_windows: bool = False


def notes_by_stream(results: Iterable[Result]) -> dict[int, StreamNotes]:
    notes: dict[int, StreamNotes] = defaultdict(StreamNotes)
    for result in results:
        stream_notes, message, start_s = notes[result.placed.stream], result.message, result.source.offset_s
        interval, stream_notes.has_windows = Interval(start_s, start_s + result.source.duration_s, message.label), True
        if isinstance(message, Passage):
            if message.state == "end":
                stream_notes.passages.append((interval, message))
        elif message.fault:
            append_or_merge(stream_notes.faults, interval, 0.01)
        elif message.label != BACKGROUND:
            append_or_merge(stream_notes.ship_windows, interval, LONGEST_PAUSE_S)
    return notes


def append_or_merge(intervals: list[Interval], interval: Interval, max_gap_s: float) -> None:
    """Append an interval, or lengthen the last one instead if the gap between them is at most `max_gap_s`.

    The new interval must start no earlier than the last one.
    """
    if intervals and interval.start_s <= intervals[-1].end_s + max_gap_s:
        intervals[-1] = intervals[-1]._replace(end_s=max(interval.end_s, intervals[-1].end_s))
    else:
        intervals.append(interval)

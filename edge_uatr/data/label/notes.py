"""What the model heard in each stream, as far as labelling needs to know."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_uatr.archive.results import Result
from edge_uatr.core.manifest import BACKGROUND
from edge_uatr.core.messages import Passage

LULL_S = 6.0
"""Windows with a ship in them that are no further apart than this are one sound."""


class Spell(NamedTuple):
    """A time in a stream's seconds, and what the model called it."""

    start_s: float
    end_s: float
    label: str = ""


@dataclass
class StreamNotes:
    """Each list is in order of time."""

    faults: list[Spell] = field(default_factory=list)
    ship_windows: list[Spell] = field(default_factory=list)
    passages: list[tuple[Spell, Passage]] = field(default_factory=list)
    has_windows: bool = False


def notes_by_stream(results: Iterable[Result]) -> dict[int, StreamNotes]:
    notes: dict[int, StreamNotes] = defaultdict(StreamNotes)
    for result in results:
        own, message, start_s = notes[result.placed.stream], result.message, result.source.offset_s
        spell, own.has_windows = Spell(start_s, start_s + result.source.duration_s, message.label), True
        if isinstance(message, Passage):
            if message.state == "end":
                own.passages.append((spell, message))
        elif message.fault:
            extend(own.faults, spell, 0.01)
        elif message.label != BACKGROUND:
            extend(own.ship_windows, spell, LULL_S)
    return notes


def extend(spells: list[Spell], spell: Spell, lull_s: float) -> None:
    """Add a spell that starts no earlier than the last, and merge the two if they are near."""
    if spells and spell.start_s <= spells[-1].end_s + lull_s:
        spells[-1] = spells[-1]._replace(end_s=max(spell.end_s, spells[-1].end_s))
    else:
        spells.append(spell)

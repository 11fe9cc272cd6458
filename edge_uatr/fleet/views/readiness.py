"""Whether the fleet holds enough from a site for it to be worth teaching."""

import sqlite3
from collections import defaultdict
from typing import NamedTuple

from edge_uatr.core.manifest import BACKGROUND, VESSEL
from edge_uatr.core.proof import Tally
from edge_uatr.fleet.views.teachable import teachable

LEAST_TYPES = 2
LEAST_VESSELS = Tally().more_needed
"""No type can be proven on fewer vessels than this."""


class Readiness(NamedTuple):
    """Of the clips that can be taught."""

    vessels: dict[str, int]
    """How many different ones there are of each type."""
    empty_sea: int

    @property
    def is_ready(self) -> bool:
        return sum(1 for count in self.vessels.values() if count >= LEAST_VESSELS) >= LEAST_TYPES

    def in_words(self) -> str:
        if not (self.vessels or self.empty_sea):
            return "No clip has a label yet. Teaching takes clips.send_mb_per_day on the node, and AIS or verdicts."
        counts = ", ".join(f"{count} {label}" for label, count in sorted(self.vessels.items())) or "none"
        held = f"Vessels with clips: {counts}. Clips of empty sea: {self.empty_sea}."
        if self.is_ready:
            return f"Enough to be worth teaching: run edge-uatr label --fleet. {held}"
        return f"Not enough for teaching yet: it takes {LEAST_VESSELS} vessels each of {LEAST_TYPES} types. {held}"


def of(db: sqlite3.Connection, node: str) -> Readiness:
    vessels, empty_sea = defaultdict(set), 0
    for clip in teachable(db, node):
        if clip.label == BACKGROUND:
            empty_sea += 1
        elif clip.label and clip.label != VESSEL:
            vessels[clip.label].add(clip.vessel)
    return Readiness({label: len(each) for label, each in vessels.items()}, empty_sea)

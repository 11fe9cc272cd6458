"""Advising whether a node needs teaching (training a model on its own site), and whether there are enough clips."""

import shlex
import sqlite3
from collections import Counter, defaultdict
from typing import NamedTuple

from edge_uatr.core.manifest import BACKGROUND, VESSEL
from edge_uatr.core.proof import WANTED_SHARE, Tally
from edge_uatr.fleet.history import metadata
from edge_uatr.fleet.views import scorecard
from edge_uatr.fleet.views.nodes import Node
from edge_uatr.fleet.views.teachable import Teachable, teachable

LEAST_TYPES = 2
"""Teaching is advised only once this many ship types each have clips of `LEAST_VESSELS` vessels."""
LEAST_VESSELS = Tally().more_needed
"""A model cannot be shown to name a ship type reliably on fewer vessels than this."""


class Advice(NamedTuple):
    """The advice to the operator. If the node is worth teaching, `command` is the first command to run."""

    words: str
    command: str | None = None


def advice(db: sqlite3.Connection, node: Node) -> Advice:
    clips, vessels = list(teachable(db, node.name)), defaultdict(set)
    if not any(clip.label for clip in clips):
        return Advice(_why_no_labels(clips))
    for clip in clips:
        if clip.label not in (None, BACKGROUND, VESSEL):
            vessels[clip.label].add(clip.vessel)
    counts = ", ".join(f"{len(vessels[label])} {label}" for label in sorted(vessels, key=str)) or "none"
    held = f"Vessels with clips: {counts}. Clips of empty sea: {sum(clip.label == BACKGROUND for clip in clips)}."
    card = scorecard.latest_cards(db, node.name).get(node.model or "", scorecard.Card())
    known = card.right + card.wrong + card.unnamed
    is_any_wrong = any(tally.standing == "wrong" for tally in card.named().values())
    if known >= LEAST_VESSELS and card.right >= WANTED_SHARE * known and not is_any_wrong:
        return Advice(f"It needs no teaching: its model named the right type {card.right} times of {known}. {held}")
    if sum(len(each) >= LEAST_VESSELS for each in vessels.values()) < LEAST_TYPES:
        return Advice(
            f"Not enough for teaching yet: it takes {LEAST_VESSELS} vessels each of {LEAST_TYPES} types. {held}"
        )
    command = shlex.join(["edge-uatr", "label", "--fleet", metadata.path(db), "--node", node.name, "--out", "site.csv"])
    return Advice(f"Enough to be worth teaching. {held}", command)


def _why_no_labels(clips: list[Teachable]) -> str:
    if not clips:
        return "The fleet has no clips from this node. Teaching needs clips.send_mb_per_day in its config."
    reasons = Counter(clip.why_not or "they sounded like a ship that AIS does not explain" for clip in clips)
    commonest, _ = reasons.most_common()[0]
    return f"None of its {len(clips)} clips has a label yet, mostly because {commonest}. A verdict gives a clip one."

"""How well each node and model has done at its own site, by AIS and by the operator's verdicts."""

import bisect
import itertools
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from edge_uatr.ais.matching import SLACK_S
from edge_uatr.common import defaults
from edge_uatr.core.manifest import VESSEL
from edge_uatr.core.messages import decoded
from edge_uatr.core.proof import Naming, Tally, tallies
from edge_uatr.core.record.days import HOUR_S
from edge_uatr.fleet.history import losses, matches
from edge_uatr.fleet.history.passages import finding
from edge_uatr.fleet.history.passages.finding import LONGEST_PASSAGE_S, Filter, StoredPassage
from edge_uatr.fleet.history.record import QUARTER_S
from edge_uatr.fleet.views import sound
from edge_uatr.fleet.views.passages import UNHEARD_S
from edge_uatr.fleet.views.selection import NO_SHIP, Selection
from edge_uatr.fleet.views.teachable import unidentified

SCORED_PASSAGES = 1000
"""Whether a node has the problem "wrong types" is judged on this many of its latest matched or judged passages."""
HEARD_SHARE = 0.98
"""A near ship counts as missed only if the node was listening for this share of that quarter of an hour.

Only faultless audio that was dated by a synchronised clock counts as listening.
"""


class Judged(NamedTuple):
    """A passage whose ship's type is known, from a verdict or from AIS."""

    vessel: int | str
    true_type: str
    label: str
    likeliest: str
    """This is the type that the model found most probable, whether or not the passage was given that label."""


@dataclass
class Card:
    """The scorecard of one model on one node. `heard` and `missed` count the AIS ships that came near the node."""

    heard: int = 0
    missed: int = 0
    passages: int = 0
    without_ais: int = 0
    ais_unknown: int = 0
    no_ship: int = 0
    judged: list[Judged] = field(default_factory=list)

    @property
    def right(self) -> int:
        return sum(each.label == each.true_type != VESSEL for each in self.judged)

    @property
    def wrong(self) -> int:
        return sum(each.label not in (each.true_type, VESSEL) for each in self.judged)

    @property
    def unnamed(self) -> int:
        """How many passages of a known type the model called only `vessel`."""
        return sum(each.label == VESSEL != each.true_type for each in self.judged)

    def named(self) -> dict[str, Tally]:
        """Return, for each type that the model named, the tally of how often that name was right."""
        return _tallies([Naming(each.vessel, each.true_type, each.label) for each in self.judged])

    def likeliest(self) -> dict[str, Tally]:
        """Return the tallies that each type would have if every passage had been given its likeliest type."""
        return _tallies([Naming(each.vessel, each.true_type, each.likeliest) for each in self.judged])


class _ScoredFields(msgspec.Struct):
    """The part of a passage's message that is scored."""

    model: str = "unknown"
    clock_synced: bool | None = None
    probabilities: dict[str, float] = {}


class _Span(NamedTuple):
    start: float
    end: float
    model: str


def cards(db: sqlite3.Connection, node: str, selection: Selection) -> tuple[dict[str, Card], int]:
    """Return a card for each model, and the number of near ships that the node could not have reported."""
    found: dict[str, Card] = defaultdict(Card)
    spans = []
    # A passage that begins outside the period may cover a ship's closest approach inside it.
    around = selection.start - LONGEST_PASSAGE_S, selection.end + SLACK_S
    for passage in finding.oldest_first(db, Filter(node, *around)):
        sent = decoded(passage.message, _ScoredFields) or _ScoredFields()
        if sent.clock_synced:
            end = passage.time + passage.duration_s + (0 if passage.ended else UNHEARD_S / 4)
            spans.append(_Span(passage.time - SLACK_S, end + SLACK_S, sent.model))
        if selection.start <= passage.time < selection.end:
            _count(found[sent.model], node, passage, sent)

    latest_ends, unheard = list(itertools.accumulate(spans, _ending_later)), []
    for time in matches.approach_times(db, node, selection.start, selection.end):
        index = bisect.bisect(spans, time, key=lambda span: span.start) - 1
        if index >= 0 and time <= latest_ends[index].end:
            found[latest_ends[index].model].heard += 1
        else:
            unheard.append(time)
    listening = _models_listening(db, node, unheard)
    for model in listening:
        found[model].missed += 1
    return dict(found), len(unheard) - len(listening)


def latest_cards(db: sqlite3.Connection, node: str) -> dict[str, Card]:
    """Return a card for each model, made from the node's latest passages that have a match or a verdict."""
    found: dict[str, Card] = defaultdict(Card)
    for passage in finding.latest_of_known_ships(db, node, SCORED_PASSAGES):
        sent = decoded(passage.message, _ScoredFields) or _ScoredFields()
        _count(found[sent.model], node, passage, sent)
    return dict(found)


def wrong_types_in_words(db: sqlite3.Connection, node: str) -> dict[str, str]:
    """Return a sentence for each model that has been shown to name some type wrongly at this node."""
    found = {}
    for model, card in latest_cards(db, node).items():
        wrong = {label: tally for label, tally in card.named().items() if tally.standing == "wrong"}
        counts = (f'"{label}" was right for {tally.right} of {tally.given} vessels' for label, tally in wrong.items())
        if wrong:
            found[model] = f"{', and '.join(counts)}. Teach the node its site, or roll its model back."
    return found


def _count(card: Card, node: str, passage: StoredPassage, sent: _ScoredFields) -> None:
    card.passages += 1
    card.without_ais += int(passage.ais == "none")
    card.ais_unknown += int(passage.ais == "unknown")
    card.no_ship += int(passage.verdict == NO_SHIP)
    # A distant AIS ship that fits the passage may not be the ship that was heard.
    is_near = passage.ais == "matched" and (passage.range_km or 0) <= defaults.ALONE_KM
    truth = passage.verdict or (passage.ais_label if is_near else None)
    # The verdict `vessel` says that the operator could not tell the type.
    if truth and passage.verdict not in (NO_SHIP, VESSEL):
        likeliest = max(sent.probabilities, key=sent.probabilities.__getitem__, default=passage.label)
        vessel = passage.mmsi or unidentified(node, truth, passage.time)
        card.judged.append(Judged(vessel, truth, passage.label, likeliest))


def _tallies(namings: list[Naming]) -> dict[str, Tally]:
    """Tally the namings of each type.

    Boats without AIS may be one boat or many. They are grouped by `unidentified` in showing that a type is right, but
    each passage counts as another vessel in showing that a type is wrong.
    """
    apart = (each if isinstance(each.vessel, int) else each._replace(vessel=(n,)) for n, each in enumerate(namings))
    return tallies(namings) | {label: tally for label, tally in tallies(apart).items() if tally.standing == "wrong"}


def _ending_later(first: _Span, second: _Span) -> _Span:
    return first if first.end > second.end else second


def _models_listening(db: sqlite3.Connection, node: str, times: list[float]) -> list[str]:
    """Return the model in service at each of these times, leaving out the times when the node was not listening.

    A time in the same hour as a lost passage is left out too.
    """
    if not times:
        return []
    start, end = min(times) // HOUR_S * HOUR_S, (max(times) // HOUR_S + 1) * HOUR_S
    lossy = {time // HOUR_S for time in losses.times_missing(db, losses.PASSAGES, node, start, end)}
    wanted = [time // QUARTER_S * QUARTER_S for time in times if time // HOUR_S not in lossy]
    edges, models = np.unique(np.add.outer(wanted, [0, QUARTER_S])), {}
    for each in sound.quarters(db, node, start, end) if wanted else ():
        for index, totals in each.by(edges):
            if each.model and totals.heard_s - totals.unsynced_s >= HEARD_SHARE * QUARTER_S:
                models[edges[index]] = each.model
    return [models[quarter] for quarter in wanted if quarter in models]

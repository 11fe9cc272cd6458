"""How well each node and model has done at its own site, by AIS and by the operator's verdicts."""

import bisect
import itertools
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_uatr.ais.matching import SLACK_S
from edge_uatr.common import defaults
from edge_uatr.core.manifest import VESSEL
from edge_uatr.fleet.history import losses
from edge_uatr.fleet.history.record import QUARTER_S
from edge_uatr.fleet.history.store import HOUR_S
from edge_uatr.fleet.views import sound
from edge_uatr.fleet.views.passages import UNHEARD_S
from edge_uatr.fleet.views.selection import NO_SHIP, Selection

HEARD_SHARE = 0.98
"""In a quarter of an hour with less than this of its audio sound and well dated, a ship is neither heard nor missed."""


@dataclass
class Card:
    """Counts, for one model on one node."""

    heard: int = 0
    missed: int = 0
    right: int = 0
    wrong: int = 0
    unnamed: int = 0
    """Passages of a known type that were called `vessel`."""
    passages: int = 0
    without_ais: int = 0
    ais_unknown: int = 0
    no_ship: int = 0


class _Span(NamedTuple):
    start: float
    end: float
    card: Card


def _later(first: _Span, second: _Span) -> _Span:
    return first if first.end > second.end else second


def _field(name: str) -> str:
    """SQL for a field of a passage's message."""
    return f"iif(json_valid(CAST(message AS TEXT)), json_extract(CAST(message AS TEXT), '$.{name}'), NULL)"


def cards(db: sqlite3.Connection, node: str, selection: Selection) -> tuple[dict[str, Card], int]:
    """By model; and how many near ships passed while the node was not listening, or its passages were lost."""
    found: dict[str, Card] = defaultdict(Card)
    period, spans = (node, selection.start, selection.end), list[_Span]()
    query = f"""
        SELECT time, iif(ended, duration_s, duration_s + {UNHEARD_S / 4}), p.label, ais, verdict, m.label, m.range_km,
            {_field("model")}, {_field("clock_synced")}
        FROM passages p LEFT JOIN matches m USING (node, id)
        WHERE node = ? AND time >= ? AND time < ? AND p.label != '' ORDER BY time
    """
    for time, duration_s, label, ais, verdict, ais_label, range_km, model, is_synced in db.execute(query, period):
        card = found[model or "unknown"]
        if is_synced:
            spans.append(_Span(time - SLACK_S, time + duration_s + SLACK_S, card))
        card.passages += 1
        card.without_ais += int(ais == "none")
        card.ais_unknown += int(ais == "unknown")
        card.no_ship += int(verdict == NO_SHIP)
        # A far ship that fits may not be the one that was heard.
        truth = verdict or (ais_label if ais == "matched" and (range_km or 0) <= defaults.ALONE_KM else None)
        if truth in (None, NO_SHIP) or (truth == VESSEL and (verdict or label == VESSEL)):
            continue
        card.unnamed += int(label == VESSEL)
        card.right += int(label == truth)
        card.wrong += int(label not in (truth, VESSEL))

    latest_ends, unheard = list(itertools.accumulate(spans, _later)), []
    for (time,) in db.execute("SELECT time FROM approaches WHERE node = ? AND time >= ? AND time < ?", period):
        index = bisect.bisect(spans, time, key=lambda span: span.start) - 1
        if index >= 0 and time <= latest_ends[index].end:
            latest_ends[index].card.heard += 1
        else:
            unheard.append(time)
    listening = _models_listening(db, node, unheard)
    for model in listening:
        found[model].missed += 1
    return dict(found), len(unheard) - len(listening)


def _models_listening(db: sqlite3.Connection, node: str, times: list[float]) -> list[str]:
    """For each of these times at which the node was listening, the model. A time near a lost passage is left out."""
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

"""The pages on which the operator goes through passages and gives verdicts."""

import sqlite3
from typing import Any

from edge_uatr.core.manifest import VESSEL
from edge_uatr.fleet.history import clips
from edge_uatr.fleet.history.passages import counting, finding
from edge_uatr.fleet.views import passages
from edge_uatr.fleet.views.matches import MatchDetails
from edge_uatr.fleet.views.passages import Shown
from edge_uatr.fleet.views.selection import FILTERS, NO_SHIP, SINCE, UNJUDGED, Selection
from edge_uatr.fleet.web import charts
from edge_uatr.fleet.web.state import Moment

USUAL_VERDICTS = "cargo", "passenger", "tanker", "tug", VESSEL
PARAMETERS = *FILTERS, SINCE, "id", "only", "saved"
"""These are the parameters of the review pages.

`node` and `id` name the passage. The other filters choose the passages under review, and `only` is their filter by
node. `saved` holds the id and the node of the passage that was judged last, with a space between.
"""


def verdicts(db: sqlite3.Connection) -> list[str]:
    """Return the usual labels and then the operator's own. The order never changes, so each keeps its shortcut key."""
    return [label for label in dict.fromkeys([*USUAL_VERDICTS, *finding.verdict_labels(db)]) if label != NO_SHIP]


def among(selection: Selection, now: float) -> Selection:
    """Return the selection of passages that the operator is going through."""
    given = {**selection.given, "node": selection.given.get("only", "")}
    return Selection(given, selection.start, selection.end, selection.zone).under_review(now)


def passage(db: sqlite3.Connection, selection: Selection, moment: Moment) -> dict[str, Any]:
    shown, others = _named(db, selection, moment), among(selection, moment.now)
    stored, levels, zone = shown.stored, shown.passage.levels, selection.zone
    picture, clip = finding.picture_of(db, stored.node, stored.id), clips.of_passage(db, stored.node, stored.id)
    bands = {hz: [level] for hz, level in levels.bands.items()} if levels else {}
    return {
        "shown": shown,
        "among": others,
        "saved": _saved(db, selection, moment),
        "place": counting.number_in_list(db, others.passages, stored),
        "count": counting.count(db, others.passages),
        "newer": finding.neighbour(db, others.passages, stored, is_older=False),
        "older": finding.neighbour(db, others.passages, stored, is_older=True),
        "picture": picture and charts.cells(picture, zone),
        "clip": clip,
        "spectrogram": clip and charts.spectrogram(clip.time, clip.duration_s, zone),
        "spectrum": len(bands) > 1 and charts.spectrum(bands),
        "ranges": shown.match and shown.match.tracks and _ranges(shown.match, selection),
        "verdicts": verdicts(db),
    }


def end(db: sqlite3.Connection, selection: Selection, moment: Moment) -> dict[str, Any]:
    """Return the values for the page that follows the last passage. `node` and `id` name that last passage."""
    others = among(selection, moment.now)
    given = {name: value for name, value in others.given.items() if name != SINCE} | {"verdict": UNJUDGED}
    unjudged = Selection(given, others.start, others.end)
    return {
        "shown": _named(db, selection, moment),
        "among": others,
        "saved": _saved(db, selection, moment),
        "unjudged": unjudged,
        "left": counting.count(db, unjudged.passages),
    }


def _named(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Shown:
    """Return the passage that the parameters `node` and `id` name."""
    return passages.one(db, selection.node, selection.given.get("id", ""), moment.heard_until)


def _saved(db: sqlite3.Connection, selection: Selection, moment: Moment) -> Shown | None:
    """Return the passage that was judged last, if the parameter `saved` names one."""
    passage_id, _, node = selection.given.get("saved", "").partition(" ")
    return passages.one(db, node, passage_id, moment.heard_until) if node else None


def _ranges(match: MatchDetails, selection: Selection) -> tuple[charts.Chart, charts.Axis]:
    """Chart the ranges of the nearest ships. An extra series, which is not drawn, makes the axis begin at 0 km."""
    times = [match.start + index * match.step_s for index in range(len(match.tracks[0].range_km))]
    axis, series = charts.Axis(times[0], times[-1]), [track.range_km for track in match.tracks]
    chart = charts.lines(times, [*series, [0]], axis, charts.time_ticks(axis, selection.zone))
    return chart._replace(paths=chart.paths[:-1]), axis

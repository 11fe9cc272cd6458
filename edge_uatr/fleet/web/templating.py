"""The templates of the pages, and the helpers that they call."""

import zlib
from datetime import timedelta
from urllib.parse import urlencode

import jinja2

from edge_uatr.fleet.history.passages import counting
from edge_uatr.fleet.views import passages
from edge_uatr.fleet.views.nodes import NO_RECORD
from edge_uatr.fleet.views.selection import CARRIED, NO_SHIP, Selection, zone_names

NODES_ON_A_PAGE = 10
TINTS = {"cargo": 1, "tanker": 2, "passenger": 3, "tug": 4, "vessel": 6, "background": 7, "fault": 8}
"""These labels have fixed colours in style.css. Any other label gets one of `OTHER_TINTS`, by a hash of its name."""
OTHER_TINTS = 5, 9, 10
LONGEST_MODEL_NAME = 20


def span(seconds: float) -> str:
    """Format a duration in the largest unit of which it has at least two, such as "90 min" or "3 d"."""
    size, unit = next(((s, u) for s, u in ((86_400, "d"), (3600, "h"), (60, "min")) if seconds >= 2 * s), (1, "s"))
    return f"{max(0, round(seconds / size))} {unit}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def tint(label: str) -> str:
    """Return the class in style.css that gives a label its colour."""
    return f"tint-{TINTS.get(label) or OTHER_TINTS[zlib.crc32(label.encode()) % len(OTHER_TINTS)]}"


def short_model(model: str) -> str:
    """Shorten a model's id by cutting a long name. The hash that tells two versions apart is kept whole."""
    name, at, digest = model.rpartition("@")
    return f"{name[:LONGEST_MODEL_NAME]}…{at}{digest}" if len(name) > LONGEST_MODEL_NAME else model


def passage_query(among: Selection, node: str, passage_id: str) -> str:
    """Return the query string of a passage's page, including the filters that choose its neighbours."""
    return f"{urlencode({'node': node, 'id': passage_id})}&{among.query(node='', only=among.node)}".rstrip("&")


def carried(selection: Selection) -> str:
    """Return the query string for links to other pages. A month is passed on as its first and last days."""
    if "month" not in selection.given or not selection.start:
        return selection.query(*CARRIED)
    first, last = selection.local(selection.start).date(), selection.local(selection.end).date() - timedelta(1)
    return selection.query("node", "tz", **{"from": first, "to": last})


templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
templates.filters |= {each.__name__: each for each in (span, sentence, tint, short_model)}
templates.globals |= {each.__name__: each for each in (passage_query, carried, zone_names)}
templates.globals |= {
    "ENDINGS": passages.ENDINGS,
    "PAGE": passages.PAGE,
    "MOST_COUNTED": counting.MOST_COUNTED,
    "NODES_ON_A_PAGE": NODES_ON_A_PAGE,
    "NO_SHIP": NO_SHIP,
    "NO_RECORD": NO_RECORD,
}

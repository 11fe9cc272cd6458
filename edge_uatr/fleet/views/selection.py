"""Parsing the parameters in a URL that select the passages for a page or an export."""

import functools
import re
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from urllib.parse import urlencode
from zoneinfo import available_timezones

from edge_uatr.audio.time_zones import time_zone
from edge_uatr.common.errors import UatrError, did_you_mean
from edge_uatr.core.manifest import label_name
from edge_uatr.core.record.days import HOUR_S
from edge_uatr.fleet.history import nodes
from edge_uatr.fleet.history.passages.finding import END_OF_TIME, Filter

PERIOD = "from", "to", "hours", "tz"
FILTERS = "node", "type", "ais", "verdict", *PERIOD
CARRIED = "node", *PERIOD
"""These parameters are kept in the links from one page to another."""
SINCE = "since"
"""This parameter holds the time at which the operator began to review passages, in milliseconds since 1970."""
AIS = "matched", "none", "unknown"
UNJUDGED, NO_SHIP = "not given", "no ship"
"""The first value filters for passages without a verdict. The second is the verdict that no ship was heard."""
MOST_HOURS = 24 * 366 * 50


class NotFoundError(UatrError):
    """The address names a node or a passage that the history does not have."""


@dataclass(frozen=True)
class Selection:
    """A request's checked parameters.

    `given` holds the parameters that are not blank. The period runs from `start` up to `end`.
    """

    given: Mapping[str, str] = field(default_factory=dict)
    start: float = 0
    end: float = END_OF_TIME
    zone: tzinfo = UTC

    @property
    def node(self) -> str:
        return self.given.get("node", "")

    @property
    def page(self) -> int:
        return _whole_number(self.given, "page", 10**6) or 1

    @property
    def review_began(self) -> float:
        """When the review began.

        A passage judged since then stays in the selection, whatever its verdict has become.
        """
        return int(self.given[SINCE]) / 1000 if SINCE in self.given else END_OF_TIME

    def under_review(self, now: float) -> Selection:
        """Return this selection, changed so that a passage does not drop out of it by being given a verdict."""
        since = {SINCE: str(int(1000 * now))} if "verdict" in self.given else {}
        return replace(self, given=since | dict(self.given))

    def query(self, *names: str, **changes: object) -> str:
        """Return a link's query string with the named parameters, or else all filters, and with `changes` applied."""
        kept = {name: self.given[name] for name in names or (*FILTERS, SINCE) if name in self.given} | changes
        return urlencode({name: value for name, value in kept.items() if value})

    @property
    def passages(self) -> Filter:
        """This selection as a `Filter` for the history's queries."""
        given = self.given
        verdict = None if given.get("verdict") == UNJUDGED else given.get("verdict", "")
        label, ais = given.get("type", ""), given.get("ais", "")
        return Filter(self.node, self.start, self.end, label, ais, verdict, self.review_began)

    def local(self, time: float) -> datetime:
        return datetime.fromtimestamp(time, self.zone)


def select(db: sqlite3.Connection, pairs: Iterable[tuple[str, str]], allowed: Iterable[str], now: float) -> Selection:
    """Parse a request's parameters. Raise `UatrError` for any that is unknown, repeated or malformed."""
    given, allowed = dict[str, str](), list(allowed)
    for name, value in pairs:
        if name not in allowed:
            raise UatrError(f'"{name}" is not a parameter here. {did_you_mean(name, allowed)}')
        if name in given:
            raise UatrError(f"{name} is given twice.")
        # In an address, a plus that is not escaped arrives as a space.
        if value := (re.sub(r" (?=\d)", "+", value) if name == "tz" else value).strip():
            given[name] = label_name(value) if name in ("type", "verdict") else value
    if "tz" in given:
        given["tz"] = _matching_name(given["tz"], zone_names())
    if "node" in given:
        given["node"] = _node_called(db, given["node"])
    if not re.fullmatch("[0-9]{1,15}", given.get(SINCE, "0")):
        raise UatrError(f"{SINCE} must be a count of milliseconds since 1970.")
    zone = time_zone(given.get("tz", "UTC"))
    start, end = _moment(given, "from", zone), _moment(given, "to", zone)
    if hours := _whole_number(given, "hours", MOST_HOURS):
        if start is not None or end is not None:
            raise UatrError("give either hours, or from and to.")
        start = now - HOUR_S * hours
    if start is not None and end is not None and start >= end:
        raise UatrError("from must come before to.")
    if given.get("ais", AIS[0]) not in AIS:
        raise UatrError(f"ais must be one of {', '.join(AIS)}.")
    return Selection(given, max(0, start or 0), END_OF_TIME if end is None else end, zone)


@functools.cache
def zone_names() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))]


def _node_called(db: sqlite3.Connection, text: str) -> str:
    names = nodes.names(db)
    if (name := _matching_name(text, names)) not in names:
        raise NotFoundError(f'no node is called "{text}". {did_you_mean(text, names[:2000])[:200]}')
    return name


def _matching_name(text: str, names: list[str]) -> str:
    """Return the one name that differs from the text only in case, spaces and underscores, or else the text."""

    def folded(name: str) -> str:
        return name.casefold().replace(" ", "").replace("_", "")

    alike = [] if text in names else [name for name in names if folded(name) == folded(text)]
    return alike[0] if len(alike) == 1 else text


def day_start(day: date, zone: tzinfo) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()


def _moment(given: Mapping[str, str], name: str, zone: tzinfo) -> float | None:
    """Parse the parameter `from` or `to` into a time. A day that is given as `to` is included in the period."""
    if not (text := given.get(name)):
        return None
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return day_start(date.fromisoformat(text) + timedelta(days=1 if name == "to" else 0), zone)
        moment = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text))
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except ValueError, OverflowError:
        raise UatrError(f"{name} must be a day like 2027-03-01, or a time like 2027-03-01T06:30.") from None


def _whole_number(given: Mapping[str, str], name: str, most: int) -> int | None:
    if name not in given:
        return None
    if not (re.fullmatch("[0-9]{1,9}", given[name]) and 1 <= int(given[name]) <= most):
        raise UatrError(f"{name} must be a whole number from 1 to {most}.")
    return int(given[name])

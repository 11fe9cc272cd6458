"""Which passages a page or an export is of, as the address says it."""

import re
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from urllib.parse import urlencode

from edge_uatr.audio.time_zones import time_zone
from edge_uatr.common.errors import UatrError, did_you_mean
from edge_uatr.fleet.history.store import HOUR_S

PERIOD = "from", "to", "hours", "tz"
FILTERS = "node", "type", "ais", "verdict", *PERIOD
AIS = "matched", "none", "unknown"
UNJUDGED, NO_SHIP = "not given", "no ship"
MOST_HOURS = 24 * 366 * 50
END_OF_TIME = 2.0**33


class NotFoundError(UatrError):
    """The address names a node or a passage that the history does not have."""


@dataclass(frozen=True)
class Selection:
    """`given` holds the parameters that are not blank. The period runs from `start` up to `end`."""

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

    def query(self, *names: str, **changes: object) -> str:
        """For a link: these parameters, or else all filters, with some changed."""
        kept = {name: self.given[name] for name in names or FILTERS if name in self.given} | changes
        return urlencode({name: value for name, value in kept.items() if value})

    def where(self) -> tuple[str, list[object]]:
        """A condition on the table of passages, and its values."""
        terms: dict[str, object] = {"label != ?": "", "time >= ?": self.start, "time < ?": self.end}
        for name, column in (("node", "node"), ("type", "label"), ("ais", "ais"), ("verdict", "verdict")):
            if value := self.given.get(name):
                # Only `=` lets SQLite use the index of the passages that have a verdict.
                is_null = (name, value) == ("verdict", UNJUDGED)
                terms[f"{column} {'IS' if is_null else '='} ?"] = None if is_null else value
        return " AND ".join(terms), list(terms.values())

    def local(self, time: float) -> datetime:
        return datetime.fromtimestamp(time, self.zone)


def select(db: sqlite3.Connection, pairs: Iterable[tuple[str, str]], allowed: Iterable[str], now: float) -> Selection:
    """Raises `UatrError` for anything that would otherwise be ignored."""
    given, allowed = dict[str, str](), list(allowed)
    for name, value in pairs:
        if name not in allowed:
            raise UatrError(f'"{name}" is no parameter here. {did_you_mean(name, allowed)}')
        if name in given:
            raise UatrError(f"{name} is given twice.")
        if value := value.strip() if name != "tz" else value.replace(" ", "+"):
            given[name] = value
    zone = time_zone(given.get("tz", "UTC"))
    start, end = _moment(given, "from", zone), _moment(given, "to", zone)
    if hours := _whole_number(given, "hours", MOST_HOURS):
        if start is not None or end is not None:
            raise UatrError("give either hours, or from and to.")
        start = now - HOUR_S * hours
    if start is not None and end is not None and start >= end:
        raise UatrError("from must come before to.")
    if given.get("ais", AIS[0]) not in AIS:
        raise UatrError(f"ais is one of {', '.join(AIS)}.")
    if (node := given.get("node")) and not db.execute("SELECT 1 FROM nodes WHERE node = ?", (node,)).fetchone():
        near = did_you_mean(node, [name for (name,) in db.execute("SELECT node FROM nodes LIMIT 2000")])
        raise NotFoundError(f'no node is called "{node}". {near[:200]}')
    return Selection(given, max(0, start or 0), END_OF_TIME if end is None else end, zone)


def day_start(day: date, zone: tzinfo) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()


def _moment(given: Mapping[str, str], name: str, zone: tzinfo) -> float | None:
    """A day that is given as `to` is included."""
    if not (text := given.get(name)):
        return None
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return day_start(date.fromisoformat(text) + timedelta(days=1 if name == "to" else 0), zone)
        # In an address, a plus that is not escaped arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text))
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise UatrError(f"{name} is a day like 2027-03-01, or a time like 2027-03-01T06:30.") from None


def _whole_number(given: Mapping[str, str], name: str, most: int) -> int | None:
    if name not in given:
        return None
    if not (re.fullmatch("[0-9]{1,9}", given[name]) and 1 <= int(given[name]) <= most):
        raise UatrError(f"{name} is a whole number from 1 to {most}.")
    return int(given[name])

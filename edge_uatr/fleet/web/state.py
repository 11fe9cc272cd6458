"""What the web server may ask of the running fleet."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from edge_uatr.ais.sources import Source
from edge_uatr.fleet.history.store import FleetHistory


class Moment(NamedTuple):
    """The time at which a page is requested, and the time up to which the fleet has been receiving from the broker."""

    now: float
    heard_until: float


class FleetState(NamedTuple):
    """The web server's view of the running fleet. Any thread may use this view."""

    history: FleetHistory
    counts: Counter[str]
    """This counts the messages since the start by their outcome: stored, duplicate or malformed."""
    heard_until: Callable[[], float]
    problem: Callable[[], str | None]
    """This returns why the fleet is not receiving from the broker, or None."""
    problems: Callable[[], list[str]]
    """This returns a sentence for each other part of the fleet that is failing."""
    ais_reports: Callable[[], int]
    """This returns how many AIS reports have come from live feeds."""
    ais_sources: Callable[[], list[Source]]

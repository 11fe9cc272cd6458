"""What the web server may ask of the running fleet."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from edge_uatr.ais.sources import Source
from edge_uatr.fleet.history.store import FleetHistory


class Moment(NamedTuple):
    """When a page is asked for, and up to when the fleet has heard from the broker."""

    now: float
    heard_until: float


class FleetState(NamedTuple):
    """Any thread may use it."""

    history: FleetHistory
    counts: Counter[str]
    heard_until: Callable[[], float]
    problem: Callable[[], str | None]
    """Why it is not receiving from the broker."""
    problems: Callable[[], list[str]]
    """What else of it is failing."""
    ais_reports: Callable[[], int]
    """How many have come from live feeds."""
    ais_sources: Callable[[], list[Source]]

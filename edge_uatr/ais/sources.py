"""The sources of AIS, and whether each was working well enough that a ship's reports would have arrived."""

import math
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from edge_uatr.ais.evidence import Reception
from edge_uatr.ais.report import Report
from edge_uatr.ais.store import PERIOD_S, SLOT_S, AisStore, is_unbroken
from edge_uatr.ais.tracks import LONGEST_SILENCE_S
from edge_uatr.core.geography import Place
from edge_uatr.core.record.days import DAY_S

STEADY_SHARE = 0.5
"""A source is expected to keep hearing a node's region if it did so in this share of the periods when it worked."""


class Source(msgspec.Struct):
    """One live feed or log file of AIS. The fleet's page and /metrics show the source's counts."""

    name: str
    is_log: bool
    reports: int = 0
    bad_lines: int = 0
    first: float | None = None
    last: float | None = None
    """`first` and `last` are the earliest and the latest time of the source's reports."""

    def counted(self, reports: Iterable[Report]) -> Iterator[Report]:
        """Pass on the reports that have a time, and count them."""
        for report in reports:
            if not math.isnan(time := report.time):
                self.reports += 1
                self.first, self.last = min(self.first or time, time), max(self.last or time, time)
                yield report

    def is_continued_by(self, other: Source) -> bool:
        """Whether both are logs and the other begins where this one ends, as the daily logs of one receiver do."""
        is_later = self.last and other.first and other.first >= self.last - PERIOD_S
        return bool(self.is_log and other.is_log and other is not self and is_later)


def reception(store: AisStore, sources: Sequence[Source], place: Place, start: float, end: float) -> Reception:
    """Return how well AIS was received at a place from `start` to `end`.

    Each source that had reports from the place's region in the day before `start` is also judged by itself.
    """
    times, period = np.r_[start:end:SLOT_S, end], (start - DAY_S, end + LONGEST_SILENCE_S)
    near, anywhere, by_source = store.slots_received(place, *period), store.slots_received(None, *period), {}
    for source in sources:
        if source.name not in near or near[source.name][0] > start // SLOT_S:
            continue
        if any(source.is_continued_by(other) for other in sources):
            continue
        # A station at the edge of the region hears ships there only now and then. Such a station counts as working as
        # long as it has reports from anywhere.
        own, everything = near[source.name], anywhere[source.name]
        periods = [len(np.unique(slots * SLOT_S // PERIOD_S)) for slots in (own, everything)]
        expected = own if periods[0] >= STEADY_SHARE * periods[1] else everything
        by_source[source.name] = bool(is_unbroken(expected, times).all())
    return Reception(bool(store.was_receiving(place, times).all()), by_source)

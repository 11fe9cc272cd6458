"""Reading AIS reports from NMEA sentences.

A sentence's time may be in a tag block, in a Gatehouse line before it, in AIS-catcher's fields, or beside it.
"""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from pyais.exceptions import AISBaseException
from pyais.messages import AISSentence

from edge_uatr.ais.report import Complain, Report, label_of, particulars_of, position_of, time_in

SHIP_MESSAGES = {1, 2, 3, 5, 18, 19, 24, 27}
"""These AIS message types carry a ship's position or its particulars."""
LONG_RANGE_MESSAGE, NO_LONG_RANGE_KNOTS = 27, 63
"""The long-range AIS message has its own value for "speed not available"."""
SHORTEST_FIRST_FRAGMENT = 45
"""A first fragment with this many characters of payload holds the whole of a ship's name, type and size."""

SENTENCE = re.compile(r"![A-Z][A-Z0-9]VD[MO],[^*!]*\*[0-9A-Fa-f]{2}")
NAMED_TIME = re.compile(r'(?:[\\,]c:|"rxuxtime": ?|"rxtime": ?"|timestamp: )([\d.]+)')
"""This finds the time in a tag block's `c:` field, or in one of AIS-catcher's fields."""
GATEHOUSE = re.compile(r"\$PGHP,1" + r",(\d{1,4})" * 7)
"""A Gatehouse line gives the time of the next sentence, as seven numbers from the year to the millisecond."""


def reports(lines: Iterable[str], complain: Complain) -> Iterator[Report]:
    """Yield a report for each AIS message, and call `complain` for each line that cannot be read.

    Every field that is used lies in a message's first fragment. Later fragments are skipped, so it does not matter how
    the fragments of different messages are interleaved.
    """
    gatehouse_time = math.nan
    for number, line in _one_sentence_each(lines):
        try:
            if gatehouse := GATEHOUSE.search(line):
                year, month, day, hour, minute, second, ms = map(int, gatehouse.groups())
                gatehouse_time = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() + ms / 1000
                continue
            if not (found := SENTENCE.search(line)):
                # Other NMEA sentences, such as a GPS fix, are normal in a log and are not counted as bad.
                if line.strip() and not re.search(r"\$[A-Z]{4,6},", line):
                    complain(number)
                continue
            seconds, gatehouse_time = _line_time(line[: found.start()], line[found.end() :], gatehouse_time), math.nan
            if not (sentence := AISSentence(found[0].encode())).is_valid:
                raise ValueError("wrong checksum")
            is_enough = sentence.frag_cnt == 1 or len(sentence.payload) >= SHORTEST_FIRST_FRAGMENT
            # VDO sentences come from the receiver's own transponder. They show no passing ship, and they keep coming
            # when the antenna has broken.
            if sentence.frag_num == 1 and is_enough and sentence.type != "VDO":
                yield _decoded(sentence, seconds)
        except AISBaseException, ValueError, KeyError, TypeError:
            complain(number)


def _one_sentence_each(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. A line with several sentences, such as a datagram, is cut after each one."""
    for number, line in enumerate(lines, 1):
        # In JSON, the sentences of a line are the fragments of one message.
        is_single = line.count("!") < 2 or line.startswith("{")
        cuts = [] if is_single else [found.end() for found in SENTENCE.finditer(line)][:-1]
        for start, end in itertools.pairwise([0, *cuts, len(line)]):
            yield number, line[start:end]


def _decoded(sentence: AISSentence, seconds: float) -> Report:
    message = sentence.decode()
    latitude, longitude, knots = (_number(getattr(message, name, None)) for name in ("lat", "lon", "speed"))
    if sentence.ais_id == LONG_RANGE_MESSAGE and knots == NO_LONG_RANGE_KNOTS:
        knots = math.nan
    length_m = (getattr(message, "to_bow", 0) or 0) + (getattr(message, "to_stern", 0) or 0)
    label = label_of(int(getattr(message, "ship_type", 0) or 0))
    particulars = particulars_of(label, getattr(message, "shipname", None), length_m)
    is_ship = sentence.ais_id in SHIP_MESSAGES
    return Report(seconds, int(message.mmsi), *position_of(latitude, longitude, knots), particulars, is_ship)


def _number(value: float | None) -> float:
    return math.nan if value is None else float(value)


def _line_time(before: str, after: str, otherwise: float) -> float:
    """Return the time that is written in the text `before` or `after` a sentence, or else `otherwise`."""
    named = NAMED_TIME.search(before) or NAMED_TIME.search(after)
    for text in (named[1],) if named else (before.partition("\\")[0], after):
        if not math.isnan(seconds := time_in(text)):
            return seconds
    return otherwise

"""AIS as NMEA sentences, with times in tag blocks, Gatehouse lines or an epoch beside each."""

import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from pyais.exceptions import AISBaseException
from pyais.messages import AISSentence

from edge_uatr.ais.report import Complain, Report, label_of, position_of

SHIP_MESSAGES = {1, 2, 3, 5, 18, 19, 24, 27}
MOST_FRAGMENTS = 1000

SENTENCE = re.compile(r"![A-Z]{2}VD[MO],[^*]*\*[0-9A-Fa-f]{2}")
EPOCH = re.compile(r"(?<![\w.])(\d{10})(\d{3}|\.\d+)?(?![\w.])")
TAG_BLOCK_TIME = re.compile(r"[\\,]c:(\d{10})(\d{3}|\.\d+)?[,*]")
GATEHOUSE = re.compile(r"\$PGHP,1" + r",(\d{1,4})" * 7)


def reports(lines: Iterable[str], complain: Complain) -> Iterator[Report]:
    fragments: dict[tuple[int | None, str, int], tuple[float, list[AISSentence]]] = {}
    wrapped_time = math.nan
    for number, line in enumerate(lines, 1):
        try:
            if gatehouse := GATEHOUSE.search(line):
                year, month, day, hour, minute, second, ms = map(int, gatehouse.groups())
                wrapped_time = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() + ms / 1000
                continue
            if not (found := SENTENCE.search(line)):
                # Other sentences, such as a GPS fix, belong in a log.
                if line.strip() and not re.search(r"\$[A-Z]{4,6},", line):
                    complain(number)
                continue
            seconds, wrapped_time = _line_time(line[: found.start()], line[found.end() :], wrapped_time), math.nan
            if not (sentence := AISSentence(found[0].encode())).is_valid:
                raise ValueError("wrong checksum")
            key, parts = (sentence.seq_id, sentence.channel, sentence.frag_cnt), [sentence]
            if sentence.frag_num > 1:
                seconds, earlier = fragments.pop(key)
                parts = [*earlier, sentence]
            if len(parts) != sentence.frag_num or len(fragments) > MOST_FRAGMENTS:
                fragments.clear()
                raise ValueError("a fragment is missing")
            if len(parts) < sentence.frag_cnt:
                fragments[key] = seconds, parts
            else:
                yield _decoded(AISSentence.assemble_from_iterable(parts), seconds)
        except (AISBaseException, ValueError, KeyError, TypeError):
            complain(number)


def _decoded(sentence: AISSentence, seconds: float) -> Report:
    message = sentence.decode()
    values = (getattr(message, name, None) for name in ("lat", "lon", "speed"))
    position = position_of(*(math.nan if value is None else float(value) for value in values))
    # VDO is the receiver's own transponder, which on a buoy is the buoy.
    is_ship = sentence.ais_id in SHIP_MESSAGES and sentence.type != "VDO"
    return Report(seconds, int(message.mmsi), *position, label_of(int(getattr(message, "ship_type", 0) or 0)), is_ship)


def _line_time(before: str, after: str, otherwise: float) -> float:
    found = TAG_BLOCK_TIME.search(before) or EPOCH.search(before.partition("\\")[0]) or EPOCH.search(after)
    return float(f"{found[1]}.{(found[2] or '0').lstrip('.')}") if found else otherwise

"""When a recording starts: from our own clips' tags, a recorder's file name, or its header."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from edge_uatr.audio.clip_tag import clip_tag
from edge_uatr.audio.reader import AudioFile
from edge_uatr.common.errors import UatrError

EARLIEST_YEAR = 1990

_ZONE = r"(?![-_ ]?[AaPp][Mm]\b)(?P<zone>Z|(?:[+-](?:0\d|1[0-4]):?(?:00|30|45)|\+(?:0\d|1[0-4]))(?!\d))?"
_CLOCK = r"(?P<H>\d\d)(?P<s>[-_:.h]?)(?P<M>\d\d)(?:(?P=s)|m)(?P<S>\d\d)"
STAMPS = (
    # AMAR, icListen, RTSys, PAMGuard (with milliseconds), AudioMoth and anything like ISO 8601.
    rf"(?<!\d)(?P<Y>\d{{4}})(?P<t>[-_.:/]?)(?P<m>\d\d)(?P=t)(?P<d>\d\d)[-_T. $]?{_CLOCK}"
    rf"(?:[._](?P<f>\d{{3}}(?:\d{{3}})?))?(?!\d){_ZONE}",
    # SoundTrap and HARP: the year has two digits. Without a serial number before it, 201210051230 could be 2012.
    r"(?<!\d)(?:(?<=\d[._])|(?!20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d))"
    r"(?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)[-_T]?(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)(?!\d)",
)
AUDIOMOTH = (
    r"Recorded at (?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d) (?P<d>\d\d)/(?P<m>\d\d)/(?P<Y>\d{4}) "
    r"\((?P<zone>UTC(?:[+-]\d\d?(?::\d\d)?)?)\)"
)
DIRECTIVES = {"Y": r"\d{4}", "f": r"\d{1,6}", "j": r"\d{3}", "b": r"[A-Za-z]{3}", "z": r"(?:Z|[+-]\d\d:?\d\d)"}


def time_zone(name: str) -> tzinfo:
    """From `UTC`, `+02:00` or `America/Vancouver`."""
    if found := re.fullmatch(r"(?:UTC|Z)?(?:([+-])([01]?\d):?(\d\d)?)?", name.upper()):
        return timezone(
            timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0)) * (-1 if found[1] == "-" else 1)
        )
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UatrError(f'"{name}" is no time zone. Give one like UTC, +02:00 or America/Vancouver.') from None


class Dating(NamedTuple):
    """How to find a recording's start time.

    `zone` is for stamps that name none. A `pattern`, in strptime's terms, is tried on the file's name alone.
    """

    zone: tzinfo = UTC
    pattern: str | None = None

    def start_of(self, audio: AudioFile) -> datetime | None:
        if tag := clip_tag(audio):
            return tag.time
        start = self._by_pattern(self.pattern, audio.path.name) if self.pattern else _by_convention(audio)
        if start is None or start.tzinfo:
            return start and start.astimezone(UTC)
        start = start.replace(tzinfo=self.zone)
        if start.utcoffset() != start.replace(fold=1).utcoffset():
            raise UatrError(f"{audio.path} starts in the hour when the clocks change. Give --timezone as an offset.")
        return start.astimezone(UTC)

    @staticmethod
    def _by_pattern(pattern: str, name: str) -> datetime | None:
        used = set(re.findall("%(.)", pattern))
        if not (used & {"Y", "y"} and used & {"d", "j"} and "H" in used) or used - {*DIRECTIVES, *"ymdHMS"}:
            raise UatrError(
                f'the pattern "{pattern}" needs a year, a day and an hour, from %Y %y %m %b %d %j %H %M %S %f %z.'
            )
        expression = re.sub("%(.)", lambda found: DIRECTIVES.get(found[1], r"\d\d"), re.escape(pattern))
        try:
            found = re.search(rf"(?<!\d){expression}" if pattern[0] == "%" else expression, name)
            return _plausible(datetime.strptime(found[0], pattern)) if found else None
        except (ValueError, re.error):
            return None


def _by_convention(audio: AudioFile) -> datetime | None:
    # An AudioMoth's name is in local time, and only its comment says which.
    places = [(AUDIOMOTH, audio.comment), *((stamp, audio.path.name) for stamp in STAMPS)]
    for expression, text in (*places, (STAMPS[0], audio.bext_time), (STAMPS[0], audio.date)):
        # As a look-ahead, because a serial number may run into the stamp and make a false one first.
        for found in re.finditer(f"(?={expression})", text):
            if start := _datetime(found.groupdict()):
                return start
    return None


def _datetime(parts: dict[str, str | None]) -> datetime | None:
    year = int(parts.get("Y") or f"20{parts['y']}")
    month, day, hour, minute, second = (int(parts[name] or 0) for name in "mdHMS")
    zone = time_zone(name) if (name := parts.get("zone")) else None
    try:
        start = datetime(year, month, day, hour, minute, second, int((parts.get("f") or "").ljust(6, "0")), zone)
    except ValueError:
        return None
    return _plausible(start)


def _plausible(start: datetime) -> datetime | None:
    return start if EARLIEST_YEAR <= start.year <= max(2030, datetime.now(UTC).year + 1) else None

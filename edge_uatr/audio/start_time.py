"""Finding when a recording starts, from a node's clip tag, a recorder's header or log, or the file's name.

A stamp is a date and time that is written in a name or a header.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from edge_uatr.audio.clip_tag import clip_tag
from edge_uatr.audio.reader import AudioFile
from edge_uatr.audio.time_zones import time_zone, zones_called
from edge_uatr.common.errors import UatrError

EARLIEST_YEAR = 1990
"""Digits that give an earlier year than this are not taken for a recording's time."""
BEXT_TIME = slice(320, 338)
"""These bytes of a Broadcast WAV's `bext` chunk hold the date and time of the recording."""

_OFFSET = r"[+-](?:0\d|1[0-4]):?(?:00|30|45)|\+(?:0\d|1[0-4])"
_ZONE = (
    rf"(?![-_ ]?[AaPp][Mm]\b)(?:(?P<zone>Z|[-_ ]Z(?![A-Za-z])|[-_ ]?(?:UTC|GMT)(?:[+-]\d\d?(?::?\d\d)?)?"
    rf"|_?(?:{_OFFSET}))(?!\d)"
    r"|[-_ ]?(?P<word>[A-Z]{2,3}T)(?![A-Za-z\d]))?"
)
_CLOCK = r"(?P<H>\d\d)(?P<s>[-_:.h]?)(?P<M>\d\d)(?:(?P=s)|m)(?P<S>\d\d)"
STAMPS = (
    # AMAR, icListen, RTSys, PAMGuard (with milliseconds) and AudioMoth write a four-digit year, much as ISO 8601 does.
    rf"(?<!\d)(?P<Y>\d{{4}})(?P<t>[-_.:/]?)(?P<m>\d\d)(?P=t)(?P<d>\d\d)[-_T. $]?{_CLOCK}"
    rf"(?:(?:[._]|(?<=T\d{{6}}))(?P<f>\d{{3}}(?:\d{{3}})?))?(?!\d){_ZONE}",
    # SoundTrap and HARP write a two-digit year. Twelve digits such as 201210051230 could also begin with the year 2012,
    # so such digits count only after a serial number.
    r"(?<!\d)(?:(?<=\d[._])|(?!20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d))"
    rf"(?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)[-_T]?(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)(?!\d){_ZONE}",
    # Some names give seconds or milliseconds since 1970. Ten digits before another long number are not a time, but a
    # SoundTrap's serial number.
    r"(?<![\dA-Za-z])(?P<epoch>1\d{9})(?:\.?(?P<f>\d{3}))?(?![._]?\d{6}|\d)",
)
AUDIOMOTH = (
    r"Recorded at (?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d) (?P<d>\d\d)/(?P<m>\d\d)/(?P<Y>\d{4}) "
    r"(?:\((?P<zone>UTC(?:[+-]\d\d?(?::\d\d)?)?)\)|(?=by AudioMoth))"
)
"""An AudioMoth writes the start time into the file's comment in this form."""
DIRECTIVES = {"Y": r"\d{4}", "f": r"\d{1,6}", "j": r"\d{3}", "b": r"[A-Za-z]{3}", "z": r"(?:Z|[+-]\d\d:?\d\d)"}
"""These strptime directives match these expressions. Every other directive that is allowed matches two digits."""

# The stamps are compiled as look-aheads so that matches may overlap. A serial number may run into a stamp and make a
# false match, which would otherwise hide the true one.
_STAMPS = [re.compile(f"(?=(?P<stamp>{stamp}))") for stamp in STAMPS]


class UnclearTimeError(UatrError):
    """A file's time is ambiguous, because the clocks changed in that hour or its zone's name has several meanings."""


class Dating:
    """Finds a recording's start time.

    `zone` applies to stamps that name no zone, and None means UTC. If a strptime `pattern` is given, the time is taken
    from the file's name by the pattern, and not from a recorder's header.
    """

    def __init__(self, zone: tzinfo | None = None, pattern: str | None = None) -> None:
        self.zone, self.pattern = zone, pattern
        self._expression = _expression_of(pattern) if pattern else None

    def start_of(self, audio: AudioFile) -> datetime | None:
        """Return the recording's start in UTC, or None if it has none. Raise `UnclearTimeError` rather than guess."""
        if tag := clip_tag(audio):
            return tag.time
        start = self._by_pattern(audio.path.name) if self.pattern else self._by_convention(audio)
        return start and self.in_utc(start, audio.path)

    def in_utc(self, start: datetime, path: Path) -> datetime:
        """Convert a time to UTC. A time without a zone is taken to be in `self.zone`."""
        if not start.tzinfo:
            start = start.replace(tzinfo=self.zone or UTC)
            if start.utcoffset() != start.replace(fold=1).utcoffset():
                raise UnclearTimeError(
                    f"{path} starts in the hour when the clocks change. Give --timezone as an offset."
                )
        return start.astimezone(UTC)

    def without_stamps(self, name: str) -> str:
        """Return a file's name without its time stamps. The rest is the same for all of one recorder's files."""
        if self._expression:
            return self._expression.sub("", name)
        while stamp := next(_stamps_in(name), None):
            name = name[: stamp.span.start] + name[stamp.span.stop :]
        return name

    def _by_pattern(self, name: str) -> datetime | None:
        found = self._expression and self._expression.search(name)
        with suppress(ValueError, re.error):
            return _if_plausible(datetime.strptime(found[0], str(self.pattern))) if found else None
        return None

    def _by_convention(self, audio: AudioFile) -> datetime | None:
        """Look for a time wherever recorders put one. Return the first that has a zone, or else the first of all."""
        chunks = audio.layout.chunks if audio.layout else {}
        named = next(_stamps_in(audio.path.name), None)
        bext_time = chunks.get(b"bext", b"")[BEXT_TIME].decode("latin-1")
        times = [
            _audiomoth_time(audio.comment),
            _guano_time(chunks[b"guan"]) if b"guan" in chunks else None,
            _soundtrap_log_time(audio.path, named.time) if named else None,
            self._with_named_zone(named, audio.path) if named else None,
            *(stamp.time for text in (bext_time, audio.date) if text for stamp in _stamps_in(text)),
        ]
        known = [time for time in times if time]
        return next((time for time in known if time.tzinfo), known[0] if known else None)

    def _with_named_zone(self, stamp: _Stamp, path: Path) -> datetime:
        """Return the stamp's time in the zone that an abbreviation after the stamp names, such as PDT, if any."""
        zones = zones_called(stamp.word, stamp.time.year) if stamp.word else set()
        if len(zones) > 1 and not self.zone:
            raise UnclearTimeError(f"{path} names the zone {stamp.word}, which stands for several. Give --timezone.")
        return stamp.time.replace(tzinfo=next(iter(zones))) if len(zones) == 1 else stamp.time


class _Stamp(NamedTuple):
    """A time that was found in some text, and the `span` of characters that it takes up."""

    time: datetime
    span: range
    word: str | None
    """This is the word after the stamp, if the word looks like the abbreviation of a time zone."""


def _stamps_in(text: str) -> Iterator[_Stamp]:
    for expression in _STAMPS:
        for found in expression.finditer(text):
            if time := _datetime(parts := found.groupdict()):
                word = parts.get("word")
                # The word is part of the stamp only if it names a zone. Any other word stays in the file's name,
                # because it may be all that tells two recorders apart.
                stop = found.start("word") if word and not zones_called(word, time.year) else found.end("stamp")
                yield _Stamp(time, range(found.start(), stop), word)


def _audiomoth_time(comment: str) -> datetime | None:
    """Return the time in an AudioMoth's comment, or None.

    An AudioMoth names its files in local time, and only the comment gives the zone. The first firmware wrote no zone
    and always used UTC.
    """
    found = re.search(AUDIOMOTH, comment)
    return found and _datetime(found.groupdict() | {"zone": found["zone"] or "UTC"})


def _guano_time(chunk: bytes) -> datetime | None:
    """Return the time in a WAV's chunk of GUANO metadata, or None."""
    import guano

    with suppress(ValueError, IndexError):
        time = guano.GuanoFile.from_string(chunk).get("Timestamp")
        if isinstance(time, datetime) and abs(time.utcoffset() or timedelta()) < timedelta(hours=15):
            return _if_plausible(time)
    return None


def _soundtrap_log_time(path: Path, named: datetime) -> datetime | None:
    """Return the UTC start time from the `.log.xml` beside a SoundTrap's file, or None.

    `named` is the time in the file's name, which is in the zone of the PC that offloaded the file. The log's order of
    day and month may also depend on the PC, so an order is accepted only if it gives a time near `named`.
    """
    try:
        log = path.with_suffix(".log.xml").read_text("latin-1")
    except OSError:
        return None
    found = re.search(r'SamplingStartTimeUTC="([^"]*)"', log)
    forms = (
        "%Y-%m-%dT%H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%Y %I:%M:%S %p",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %H:%M:%S",
    )
    for form in forms if found else ():
        with suppress(ValueError):
            time = datetime.strptime(found[1].removesuffix("Z") if found else "", form)
            apart_s = (time - named.replace(tzinfo=None)).total_seconds()
            if "T" in form or abs(apart_s) < 15 * 3600:
                # The log also dates the other sensors' files, which start a second or so apart. Zones differ by whole
                # quarter-hours, so a few seconds beyond that are removed to agree with the file's name.
                rest_s = math.remainder(apart_s, 900)
                return _if_plausible(time.replace(tzinfo=UTC) - timedelta(seconds=rest_s if abs(rest_s) < 5 else 0))
    return None


def _expression_of(pattern: str) -> re.Pattern[str]:
    """Return a regular expression that finds text in the form of a strptime pattern."""
    used = set(re.findall("%(.)", pattern))
    if not (used & {"Y", "y"} and used & {"d", "j"} and "H" in used) or used - {*DIRECTIVES, *"ymdHMS"}:
        raise UatrError(
            f'the pattern "{pattern}" needs a year, a day and an hour, from %Y %y %m %b %d %j %H %M %S %f %z.'
        )
    expression = re.sub("%(.)", lambda found: DIRECTIVES.get(found[1], r"\d\d"), re.escape(pattern))
    return re.compile(rf"(?<!\d){expression}" if pattern[0] == "%" else expression)


def _datetime(parts: dict[str, str | None]) -> datetime | None:
    microsecond = int((parts.get("f") or "").ljust(6, "0"))
    if epoch := parts.get("epoch"):
        return _if_plausible(datetime.fromtimestamp(int(epoch), UTC).replace(microsecond=microsecond))
    year = int(parts.get("Y") or f"20{parts['y']}")
    month, day, hour, minute, second = (int(parts[name] or 0) for name in "mdHMS")
    try:
        zone = time_zone(re.sub(r"^[_ ]|^-(?=[UGZ])", "", name)) if (name := parts.get("zone")) else None
        # Some recorders round 59.6 seconds up to 60.
        minute_begins = datetime(year, month, day, hour, minute, 0, microsecond, zone)
        return _if_plausible(minute_begins + timedelta(seconds=second)) if second <= 60 else None
    except ValueError, UatrError:
        return None


def _if_plausible(start: datetime) -> datetime | None:
    return start if EARLIEST_YEAR <= start.year <= max(2030, datetime.now(UTC).year + 1) else None

"""Time zones, as users and recorders name them."""

import functools
import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from edge_uatr.common.errors import UatrError


def time_zone(name: str) -> tzinfo:
    """Return the time zone for a name such as `UTC`, `+02:00` or `America/Vancouver`."""
    if found := re.fullmatch(r"(?:UTC|GMT|Z)?(?:([+-])([01]?\d):?(\d\d)?)?", name.upper()):
        offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise UatrError(f'"{name}" is not a time zone. Give one like UTC, +02:00 or America/Vancouver.') from None


@functools.lru_cache(maxsize=64)
def zones_called(abbreviation: str, year: int) -> set[timezone]:
    """Return the UTC offsets that an abbreviation stood for in a year.

    PDT gives one offset, CST gives several, and a word that names no zone gives none.
    """
    seasons = [datetime(year, month, 15, tzinfo=ZoneInfo(zone)) for zone in available_timezones() for month in (1, 7)]
    return {timezone(day.utcoffset() or timedelta()) for day in seasons if day.tzname() == abbreviation}

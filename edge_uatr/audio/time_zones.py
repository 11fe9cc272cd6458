"""Time zones, as users and recorders name them."""

import functools
import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from edge_uatr.common.errors import UatrError


def time_zone(name: str) -> tzinfo:
    """From `UTC`, `+02:00` or `America/Vancouver`."""
    if found := re.fullmatch(r"(?:UTC|GMT|Z)?(?:([+-])([01]?\d):?(\d\d)?)?", name.upper()):
        offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise UatrError(f'"{name}" is no time zone. Give one like UTC, +02:00 or America/Vancouver.') from None


@functools.lru_cache(maxsize=64)
def zones_called(abbreviation: str, year: int) -> set[timezone]:
    """The offsets that had this name in that year: one for PDT, several for CST, and none for any other word."""
    seasons = [datetime(year, month, 15, tzinfo=ZoneInfo(zone)) for zone in available_timezones() for month in (1, 7)]
    return {timezone(day.utcoffset() or timedelta()) for day in seasons if day.tzname() == abbreviation}

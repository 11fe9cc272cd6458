"""Made-up traffic around a made-up hydrophone, written as each kind of AIS log."""

import json
import math
from datetime import UTC, datetime
from functools import reduce
from typing import NamedTuple

from pyais.encode import encode_dict

POSITION = 49.0, -123.5
NOON = datetime(2024, 2, 3, 12, tzinfo=UTC).timestamp()
TYPE_NAMES = {70: "Cargo", 80: "Tanker", 60: "Passenger", 52: "Tug", 30: "Fishing", 0: "Undefined"}


class Fix(NamedTuple):
    time: float
    mmsi: int
    latitude: float
    longitude: float
    knots: float
    ship_type: int


def track(mmsi, ship_type, closest_s, north_km, knots=12.0, reach_s=1800, every_s=30, origin=NOON):
    """Eastwards in a straight line, closest at `closest_s` after `origin`."""
    km_per_degree = 111.195 * math.cos(math.radians(POSITION[0]))
    return [
        Fix(
            origin + closest_s + s,
            mmsi,
            POSITION[0] + north_km / 111.195,
            POSITION[1] + s * knots * 1.852 / 3600 / km_per_degree,
            knots,
            ship_type,
        )
        for s in range(-reach_s, reach_s + 1, every_s)
    ]


def far_away(first_s, last_s, origin=NOON):
    """A ship at anchor out of earshot, which shows that the receiver works."""
    return track(316000999, 70, (first_s + last_s) // 2, 30, 0, (last_s - first_s) // 2, 60, origin)


def checked(text):
    return f"{text}*{reduce(lambda a, b: a ^ b, text.encode()):02X}"


def _sentences(fix):
    position = {"type": 1, "mmsi": fix.mmsi, "lat": fix.latitude, "lon": fix.longitude, "speed": fix.knots}
    static = {"type": 5, "mmsi": fix.mmsi, "ship_type": fix.ship_type}
    return [line for fields in (position, static) for line in encode_dict(fields, talker_id="AI", sentence_type="VDM")]


def _utc(fix, pattern):
    return datetime.fromtimestamp(fix.time, UTC).strftime(pattern)


def _nmea(form):
    return "", lambda fix: "\n".join(form(fix, line) for line in _sentences(fix))


LAYOUTS = {
    "tag blocks": _nmea(lambda f, line: "\\" + checked(f"s:r003669945,c:{f.time:.0f}") + f"\\{line}"),
    "gatehouse": _nmea(
        lambda f, line: "$" + checked(_utc(f, "PGHP,1,%Y,%-m,%-d,%-H,%-M,%-S,0,219,,2190064,1,5D")) + f"\r\n{line}"
    ),
    "leading epoch": _nmea(lambda f, line: f"{f.time * 1000:.0f} {line}"),
    "trailing epoch": _nmea(lambda f, line: f"{line},d-109,t050056.00,r003669946,{f.time:.0f}"),
    "written before": _nmea(lambda f, line: f"{_utc(f, '%Y%m%dT%H%M%S.000Z')} {line}"),
    "written after": _nmea(lambda f, line: f"{line},{_utc(f, '%Y-%m-%d %H:%M:%S')}"),
    "ais-catcher text": _nmea(
        lambda f, line: f"{line} ( MSG: 1, MMSI: {f.mmsi}, signalpower: -45.6, timestamp: {_utc(f, '%Y%m%d%H%M%S')})"
    ),
    "ais-catcher json": (
        "",
        lambda f: "\n".join(
            json.dumps({"class": "AIS", "rxuxtime": f.time, "mmsi": f.mmsi, "nmea": lines}, separators=(",", ":"))
            for lines in (_sentences(f)[:1], _sentences(f)[1:])
        ),
    ),
    "two stations": (
        "",
        lambda f: "\n".join(
            "\\" + checked(f"s:{station},c:{f.time:.0f}") + f"\\{line}" for line in _sentences(f) for station in "AB"
        ),
    ),
    "aisdb": (
        "MMSI,Message_ID,Time,Millisecond,Ship_Type,SOG,Longitude,Latitude\n",
        lambda f: f"{f.mmsi},1,{_utc(f, '%Y%m%d_%H%M%S')},0,{f.ship_type},{f.knots},{f.longitude},{f.latitude}",
    ),
    "marinecadastre 2017": (
        "MMSI,BaseDateTime,LAT,LON,SOG,VesselType\n",
        lambda f: (
            f"{f.mmsi},{_utc(f, '%Y-%m-%dT%H:%M:%S')},{f.latitude},{f.longitude},{f.knots},"
            + {70: "1004", 80: "1024"}[f.ship_type]
        ),
    ),
    "marinecadastre": (
        "MMSI,BaseDateTime,LAT,LON,SOG,VesselName,VesselType\n",
        lambda f: (
            f'{f.mmsi},{_utc(f, "%Y-%m-%dT%H:%M:%S")},{f.latitude},{f.longitude},{f.knots},"A, B",{f.ship_type or ""}'
        ),
    ),
    "marinecadastre 2025": (
        "mmsi,base_date_time,longitude,latitude,sog,vessel_type\n",
        lambda f: f"{f.mmsi},{_utc(f, '%Y-%m-%d %H:%M:%S')},{f.longitude},{f.latitude},{f.knots},{f.ship_type}",
    ),
    "danish": (
        "# Timestamp;Type of mobile;MMSI;Latitude;Longitude;SOG;Ship type\n",
        lambda f: (
            f"{_utc(f, '%d/%m/%Y %H:%M:%S')};Class A;{f.mmsi};"
            f"{f.latitude};{f.longitude};{f.knots};{TYPE_NAMES[f.ship_type]}".replace(".", ",")
        ),
    ),
}


def write_log(path, fixes, layout="marinecadastre 2025"):
    header, line = LAYOUTS[layout]
    path.write_text(header + "".join(line(fix) + "\n" for fix in sorted(fixes)))
    return path

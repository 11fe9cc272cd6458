"""A simulated AIS receiver, which reports the demo's ships over TCP."""

import functools
import itertools
import math
import operator
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyais.encode import encode_dict

from edge_uatr.ais.plausible import KM_PER_KNOT_S
from edge_uatr.ais.report import TYPE_CODES
from edge_uatr.core.geography import KM_PER_DEGREE
from edge_uatr.demo.scene import BUOYS

REPORT_EVERY_S = 20
"""Each ship and each base station reports once in this many seconds."""
IN_RANGE_S = 2400
"""A ship is reported for this long before and after its closest approach to a buoy.

By then it is out of earshot. A ship whose reports stopped sooner could still be the source of a later passage.
"""
FIRST_MMSI = 790_000_000
"""Simulated MMSIs count up from here. No country has the prefix 790, so they cannot name a real ship."""


@contextmanager
def receiver(began: float) -> Iterator[str]:
    """Serve AIS on loopback to one client, and yield the server's URL. `began` is the demo's start, in Unix time.

    The client first gets all of the reports since the buoys' audio began, and then new ones in real time.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=_serve, args=(server, began), daemon=True).start()
        yield "tcp://{}:{}".format(*server.getsockname())


def _serve(server: socket.socket, began: float) -> None:
    with suppress(OSError), server.accept()[0] as client:
        for at in itertools.count(
            round(began) - max(buoy.lead_s for buoy in BUOYS.values()) - IN_RANGE_S, REPORT_EVERY_S
        ):
            time.sleep(max(0, at - time.time()))
            tag = f"c:{at}"
            stamp = f"\\{tag}*{functools.reduce(operator.xor, tag.encode()):02X}\\"
            lines = (line for fields in _reports(at - began) for line in encode_dict(fields, sentence_type="VDM"))
            client.sendall("".join(f"{stamp}{line}\r\n" for line in lines).encode())


def _reports(since_start_s: float) -> Iterator[dict[str, str | int | float | bytes | bool]]:
    """Yield the fields of one moment's AIS messages: a base station near each buoy, and each ship in range."""
    for site, buoy in enumerate(BUOYS.values()):
        yield {"type": 4, "mmsi": FIRST_MMSI + site, "lat": buoy.latitude + 0.1, "lon": buoy.longitude}
        for number, voyage in enumerate(buoy.voyages):
            since_first_s = since_start_s + buoy.lead_s - voyage.closest_s
            for count in range(
                max(0, math.ceil((since_first_s - IN_RANGE_S) / buoy.round_s)),
                int((since_first_s + IN_RANGE_S) // buoy.round_s) + 1,
            ):
                if voyage.name:
                    mmsi = FIRST_MMSI + 100_000 * site + 10_000 * (number + 1) + count % 10_000
                    east_km = (since_first_s - count * buoy.round_s) * voyage.speed_m_s / 1000
                    latitude = buoy.latitude + voyage.range_m / 1000 / KM_PER_DEGREE
                    longitude = buoy.longitude + east_km / KM_PER_DEGREE / math.cos(math.radians(latitude))
                    knots = voyage.speed_m_s / 1000 / KM_PER_KNOT_S
                    yield {"type": 1, "mmsi": mmsi, "lat": latitude, "lon": longitude, "speed": knots}
                    name, code = f"{voyage.name} {count + 1}", TYPE_CODES[voyage.sound][0]
                    yield {"type": 5, "mmsi": mmsi, "shipname": name, "ship_type": code}

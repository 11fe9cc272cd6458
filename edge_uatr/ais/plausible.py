"""Which AIS fixes make a track that a ship could have sailed. Only such a track may explain a sound.

A fix is a row of `[time, km to the east, km to the north, knots]`. The knots are NaN where AIS gave none.
"""

import itertools
import math
import re

import numpy as np
from numpy.typing import NDArray

from edge_uatr.ais.report import Particulars
from edge_uatr.core import Floats

TIME, EAST, NORTH, KNOTS = range(4)
KM_PER_KNOT_S = 1.852 / 3600
FASTEST_KNOTS = 70.0
"""Whatever goes faster than this is an aircraft."""
SPEED_FACTOR, SPEED_SLACK_KNOTS = 1.5, 6.0
"""Between two fixes, a ship may have gone this much faster than either of them says."""
PLACE_SLACK_KM, TIME_SLACK_S = 0.3, 30.0
"""The fixes of two stations may disagree by this much, and still be of one ship."""
FEWEST_FIXES_OF_A_TWIN = 4
"""With fewer, a second track under one MMSI is taken for wild fixes."""
CONTRADICTS_WITHIN_S = 600.0

NO_SHIPS_NUMBER = re.compile(r"111\d{6}|97[024]\d{6}|99\d{7}")
"""The MMSIs of aircraft, of distress beacons and of aids to navigation."""
SHIPS_NUMBER = re.compile(r"[2-7]\d{8}|98\d{7}")
NET_BEACONS_NAME = re.compile(r"\d ?%|\d[.,]?\d ?V\b|\b(NET|BUOY|BOUY)\b")
"""A net beacon sends its battery's charge or voltage in its name."""
FASTEST_DRIFT_KNOTS, USUAL_DRIFT_KNOTS = 4.0, 2.5


def possible_tracks(fixes: Floats) -> list[Floats]:
    """Sort the fixes of one MMSI, which are in order of time, into tracks. Wild fixes are left out.

    There is more than one track if two ships share the MMSI. A fix that nothing contradicts stays, alone if need be.
    """
    if not len(jumps := np.flatnonzero(~_could_follow(fixes[:-1], fixes[1:]))):
        return [fixes]
    tracks: list[Floats] = []
    for run in np.split(fixes, jumps + 1):
        ends = np.array([track[-1] for track in tracks]).reshape(-1, fixes.shape[1])
        if len(fitting := np.flatnonzero(_could_follow(ends, run[:1]))):
            # An old wild fix can reach anywhere in time, so the track that was heard last goes first.
            latest = fitting[ends[fitting, TIME].argmax()]
            tracks[latest] = np.concatenate((tracks[latest], run))
        else:
            tracks.append(run)
    return [track for track in tracks if not any(_is_wild_beside(track, other) for other in tracks)]


def are_twins(tracks: list[Floats]) -> bool:
    """Whether two of one MMSI's tracks were sailed at the same time."""
    spans = sorted((track[0, TIME], track[-1, TIME]) for track in tracks if len(track) >= FEWEST_FIXES_OF_A_TWIN)
    return any(later[0] < earlier[1] for earlier, later in itertools.pairwise(spans))


def is_a_ship(mmsi: int, particulars: Particulars, knots: Floats) -> bool:
    """Tell ships from aircraft, from beacons, and from the beacons on drifting nets, which pose as boats."""
    fastest = float(knots.max())
    if NO_SHIPS_NUMBER.fullmatch(str(mmsi)) or (fastest > FASTEST_KNOTS and np.median(knots) > FASTEST_KNOTS):
        return False
    if not particulars.is_small_craft or fastest > FASTEST_DRIFT_KNOTS:
        return True
    is_made_up = not SHIPS_NUMBER.fullmatch(str(mmsi)) or NET_BEACONS_NAME.search(particulars.name or "")
    return not is_made_up and bool(particulars.label or fastest > USUAL_DRIFT_KNOTS)


def _could_follow(earlier: Floats, later: Floats) -> NDArray[np.bool_]:
    said_knots = np.fmax(earlier[:, KNOTS], later[:, KNOTS])
    knots = np.where(np.isnan(said_knots), FASTEST_KNOTS, SPEED_FACTOR * said_knots + SPEED_SLACK_KNOTS)
    change = later - earlier
    reach_km = PLACE_SLACK_KM + knots * KM_PER_KNOT_S * (change[:, TIME] + TIME_SLACK_S)
    return np.asarray(np.hypot(change[:, EAST], change[:, NORTH]) <= reach_km)


def _is_wild_beside(track: Floats, other: Floats) -> bool:
    if len(track) >= FEWEST_FIXES_OF_A_TWIN or len(other) <= len(track):
        return False
    return bool(np.abs(other[:, TIME, None] - track[:, TIME]).min(initial=math.inf) <= CONTRADICTS_WITHIN_S)

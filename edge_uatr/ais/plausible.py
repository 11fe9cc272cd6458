"""Deciding which AIS fixes make a track that a ship could have sailed. Only such a track may explain a sound.

A fix is a position report, held as a row of `[time, km to the east, km to the north, knots]`. The knots are NaN where
AIS gave no speed. A wild fix is one that lies where the ship cannot have been.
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
"""A ship at one knot covers this many km in a second."""
FASTEST_KNOTS = 70.0
"""Whatever goes faster than this is an aircraft."""
SPEED_FACTOR, SPEED_SLACK_KNOTS = 1.5, 6.0
"""Between two fixes, a ship may have gone at the higher reported speed times the factor, plus the slack."""
PLACE_SLACK_KM, TIME_SLACK_S = 0.3, 30.0
"""Fixes from two receiving stations may disagree by this much in place and time, and still be of one ship."""
FEWEST_FIXES_OF_A_TWIN = 4
"""A second track under one MMSI needs this many fixes to count as a second ship (a twin) and not as wild fixes."""
CONTRADICTS_WITHIN_S = 600.0
"""A very short track is dropped as wild if a longer track of the same MMSI has a fix within this time of it."""

NON_SHIP_MMSI = re.compile(r"111\d{6}|97[024]\d{6}|99\d{7}")
"""This matches the MMSIs of aircraft, distress beacons and aids to navigation."""
SHIP_MMSI = re.compile(r"[2-7]\d{8}|98\d{7}")
"""This matches a well-formed MMSI of a ship, or of a craft that belongs to a ship."""
NET_BEACON_NAME = re.compile(r"\d ?%|\d[.,]?\d ?V\b|\b(NET|BUOY|BOUY)\b")
"""The beacon on a fishing net often has its battery's charge or voltage, or the word NET or BUOY, in its name."""
FASTEST_DRIFT_KNOTS, USUAL_DRIFT_KNOTS = 4.0, 2.5
"""A drifting net never exceeds the first speed, and seldom exceeds the second."""


def possible_tracks(fixes: Floats) -> list[Floats]:
    """Sort the fixes of one MMSI, which are in order of time, into tracks. Wild fixes are left out.

    There is more than one track if two ships share the MMSI. A fix that nothing contradicts is kept, as a track of its
    own if need be.
    """
    if not len(jumps := np.flatnonzero(~_could_follow(fixes[:-1], fixes[1:]))):
        return [fixes]
    tracks: list[Floats] = []
    for run in np.split(fixes, jumps + 1):
        ends = np.array([track[-1] for track in tracks]).reshape(-1, fixes.shape[1])
        if len(fitting := np.flatnonzero(_could_follow(ends, run[:1]))):
            # Given enough time, a ship could get anywhere from an old wild fix. So of the tracks that fit, the one with
            # the latest fix is chosen.
            latest = fitting[ends[fitting, TIME].argmax()]
            tracks[latest] = np.concatenate((tracks[latest], run))
        else:
            tracks.append(run)
    return [track for track in tracks if not any(_is_wild_beside(track, other) for other in tracks)]


def are_twins(tracks: list[Floats]) -> bool:
    """Whether two of one MMSI's tracks overlap in time, which shows that two ships share the MMSI."""
    spans = sorted((track[0, TIME], track[-1, TIME]) for track in tracks if len(track) >= FEWEST_FIXES_OF_A_TWIN)
    return any(later[0] < earlier[1] for earlier, later in itertools.pairwise(spans))


def is_a_ship(mmsi: int, particulars: Particulars, knots: Floats) -> bool:
    """Whether the sender is a ship, and not an aircraft, a beacon, or a drifting net's beacon that poses as a boat."""
    fastest = float(knots.max())
    if NON_SHIP_MMSI.fullmatch(str(mmsi)) or (fastest > FASTEST_KNOTS and np.median(knots) > FASTEST_KNOTS):
        return False
    if not particulars.is_small_craft or fastest > FASTEST_DRIFT_KNOTS:
        return True
    is_made_up = not SHIP_MMSI.fullmatch(str(mmsi)) or NET_BEACON_NAME.search(particulars.name or "")
    return not is_made_up and bool(particulars.label or fastest > USUAL_DRIFT_KNOTS)


def _could_follow(earlier: Floats, later: Floats) -> NDArray[np.bool_]:
    """Return, row by row, whether a ship could have sailed from the `earlier` fix to the `later` one."""
    said_knots = np.fmax(earlier[:, KNOTS], later[:, KNOTS])
    knots = np.where(np.isnan(said_knots), FASTEST_KNOTS, SPEED_FACTOR * said_knots + SPEED_SLACK_KNOTS)
    change = later - earlier
    reach_km = PLACE_SLACK_KM + knots * KM_PER_KNOT_S * (change[:, TIME] + TIME_SLACK_S)
    return np.asarray(np.hypot(change[:, EAST], change[:, NORTH]) <= reach_km)


def _is_wild_beside(track: Floats, other: Floats) -> bool:
    """Whether `track` has very few fixes, and the longer track `other` puts the ship elsewhere at about that time."""
    if len(track) >= FEWEST_FIXES_OF_A_TWIN or len(other) <= len(track):
        return False
    return bool(np.abs(other[:, TIME, None] - track[:, TIME]).min(initial=math.inf) <= CONTRADICTS_WITHIN_S)

"""Labelling a recording from AIS, moment by moment, by the rule that the DeepShip data set was labelled with."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_uatr.ais.evidence import Evidence
from edge_uatr.ais.tracks import MOVING_KNOTS, tracks
from edge_uatr.common import defaults
from edge_uatr.core import Floats
from edge_uatr.core.manifest import BACKGROUND, VESSEL

STEP_S = 2.0
"""The rule is applied once for each step of this many seconds."""

# These are the reasons for which a stretch may get no label.
HOLE = "a hole in the AIS log"
LOST = "a ship's reports broke off"
SEVERAL = "several ships were near"
STILL = "the only near ship was not moving"
BETWEEN = "a ship was neither near nor far"


class Radii(NamedTuple):
    """The three ranges of the labelling rule, in km.

    A ship within `near` gives its label if no other ship is within `alone`. With no ship within `empty`, the label is
    background.
    """

    near: float = defaults.NEAR_KM
    alone: float = defaults.ALONE_KM
    empty: float = defaults.EMPTY_KM


class Stretch(NamedTuple):
    """A part of a recording for which AIS gives one label, or one reason for giving none.

    `start_s` and `end_s` count from the recording's start. If the label is a ship's, the last three fields give the
    ship's MMSI, mean range and mean speed.
    """

    start_s: float
    end_s: float
    label: str | None
    why_not: str | None = None
    mmsi: int | None = None
    range_km: float | None = None
    knots: float | None = None


def stretches(
    evidence: Evidence,
    was_receiving: Callable[[Floats], NDArray[np.bool_]],
    radii: Radii,
    start: float,
    duration_s: float,
) -> Iterator[Stretch]:
    """Cut the `duration_s` seconds from `start` into stretches, wherever the label, reason or ship changes."""
    edges_s = np.append(np.arange(0, duration_s, STEP_S), duration_s)
    times = start + (edges_s[:-1] + edges_s[1:]) / 2
    nearest_km, second_km, doubt_km, knots = np.full((4, len(times)), np.inf)
    nearest, labels = np.zeros(len(times), int), {}
    for track in tracks(evidence, times):
        closer, labels[track.mmsi] = track.range_km < nearest_km, track.particulars.label or VESSEL
        second_km = np.minimum(second_km, np.maximum(track.range_km, nearest_km))
        nearest[closer], nearest_km[closer], knots[closer] = track.mmsi, track.range_km[closer], track.knots[closer]
        doubt_km = np.minimum(doubt_km, track.least_km)

    cases = {
        HOLE: ~was_receiving(times),
        BACKGROUND: np.minimum(nearest_km, doubt_km) > radii.empty,
        SEVERAL: (nearest_km <= radii.near) & (second_km <= radii.alone),
        LOST: (doubt_km <= radii.alone) | (nearest_km > radii.empty),
        BETWEEN: nearest_km > radii.near,
        STILL: knots < MOVING_KNOTS,
    }
    verdicts = np.select(list(cases.values()), range(len(cases)), len(cases))
    names, ships = [*cases, VESSEL], np.where(verdicts == len(cases), nearest, 0)
    cuts = np.flatnonzero(np.diff(verdicts) | np.diff(ships)) + 1
    for first, last in itertools.pairwise([0, *cuts, len(times)]):
        name, span = names[verdicts[first]], (float(edges_s[first]), float(edges_s[last]))
        if name == VESSEL:
            mmsi = int(ships[first])
            means = (float(values[first:last].mean()) for values in (nearest_km, knots))
            yield Stretch(*span, labels[mmsi], None, mmsi, *means)
        else:
            yield Stretch(*span, name) if name == BACKGROUND else Stretch(*span, None, name)

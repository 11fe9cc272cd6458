"""What AIS lets us say of a recording, moment by moment, by the rule that DeepShip was labelled with."""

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

HOLE = "a hole in the AIS log"
LOST = "a ship's reports broke off"
SEVERAL = "several ships were near"
STILL = "the only near ship was not moving"
BETWEEN = "a ship was neither near nor far"


class Radii(NamedTuple):
    """In km: a ship within `near`, with no other within `alone`, gives a label; none within `empty` is background."""

    near: float = defaults.NEAR_KM
    alone: float = defaults.ALONE_KM
    empty: float = defaults.EMPTY_KM


class Stretch(NamedTuple):
    """A time over which AIS gives one label, or one reason for giving none."""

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
    """The time from `start`, cut wherever what can be said of it changes."""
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

"""The rules by which AIS explains a sound or teaches a label, each with the one case that turns on it."""

import msgspec
import numpy as np
import pytest
from support.fleet import passage

from edge_uatr.ais import plausible
from edge_uatr.ais.evidence import Evidence, Reception, tidied
from edge_uatr.ais.matching import Heard, heard_in, match
from edge_uatr.ais.report import Particulars
from edge_uatr.ais.stretches import Radii, stretches
from edge_uatr.ais.teaching import Lesson, Sound, lesson
from edge_uatr.core.messages import Passage

TANKER, YACHT = Particulars("tanker", length_m=200), Particulars(length_m=9)
SWELL = Heard(2700, 3300, loudest=3000, near_peak_s=300, rise_db=20)
BRIEF_SWELL = SWELL._replace(near_peak_s=40)


def ship(north_km, kind=TANKER, knots=12, closest_s=3000, times=range(0, 6001, 60)):
    return kind, [[time, (time - closest_s) * knots * plausible.KM_PER_KNOT_S, north_km, knots] for time in times]


def evidence(*ships, reception=Reception(from_the_region=True)):  # noqa: B008
    numbered = dict(enumerate(ships, 316_000_001))
    rows = [[mmsi, *fix] for mmsi, (_, fixes) in numbered.items() for fix in fixes]
    kinds = {mmsi: kind for mmsi, (kind, _) in numbered.items()}
    return Evidence((49, -123), tidied(np.reshape(rows, (-1, 5))), kinds, reception)


@pytest.mark.parametrize(
    ("ships", "heard", "verdict"),
    [
        pytest.param([ship(1)], SWELL, "matched", id="a ship that fits"),
        pytest.param([], SWELL, "none", id="an empty sea"),
        pytest.param([ship(1), ship(-1.3)], SWELL, "unknown", id="two that fit"),
        pytest.param([ship(1), ship(-0.5, YACHT)], SWELL, "matched", id="a yacht is too quiet to be a rival"),
        pytest.param([ship(5, YACHT, knots=20)], Heard(2700, 3300), "unknown", id="a yacht is not heard so far"),
        pytest.param([ship(0.5, closest_s=2700)], SWELL, "unknown", id="it was closest at another time"),
        pytest.param([ship(3)], BRIEF_SWELL, "none", id="the swell is too brief for its range"),
        pytest.param([ship(0.1)], Heard(2000, 4000, 3000, 900, 20), "unknown", id="the swell is too long for it"),
        pytest.param([ship(1, knots=0)], BRIEF_SWELL, "none", id="a ship at anchor makes no swell"),
        pytest.param([ship(10)], BRIEF_SWELL._replace(rise_db=8), "unknown", id="a faint swell may be a far ship"),
        pytest.param([ship(10)], Heard(2970, 3030, 3000, 55, 20), "unknown", id="so may one that has no peak"),
        pytest.param([ship(2, closest_s=7500)], Heard(2700, 3300), "unknown", id="a far ship is on its way in"),
        pytest.param([ship(28)], Heard(2700, 3300), "none", id="a far ship stays far"),
        pytest.param([ship(1, times=range(0, 2500, 60))], BRIEF_SWELL, "unknown", id="its reports broke off"),
    ],
)
def test_a_verdict(ships, heard, verdict):
    assert match(evidence(*ships), heard).verdict == verdict


@pytest.mark.parametrize("reception", [Reception(), Reception(True, {"a": True, "b": False})])
def test_an_empty_sea_is_unknown_without_proof_that_ais_was_received(reception):
    assert match(evidence(reception=reception), SWELL).verdict == "unknown"


def test_later_evidence_only_adds():
    merged = evidence(ship(1)).merged(evidence(reception=Reception()))
    assert (match(merged, SWELL).verdict, merged.reception.from_the_region) == ("matched", True)


@pytest.mark.parametrize(
    ("changes", "has_a_peak"), [({}, True), ({"no_history": True}, False), ({"ending": "gap"}, False)]
)
def test_only_a_whole_swell_has_a_peak_to_go_by(changes, has_a_peak):
    sent = passage("a", 1, ending="quiet", loudest_time="2027-01-01T00:00:00Z") | changes
    assert bool(heard_in(msgspec.convert(sent, Passage)).loudest) == has_a_peak


@pytest.mark.parametrize(
    ("mmsi", "particulars", "knots", "is_a_ship"),
    [
        (316_000_001, Particulars(), 8, True),
        (111_316_001, Particulars(), 30, False),
        (316_000_001, Particulars(), 120, False),
        (316_000_001, Particulars(name="NET 7 85%"), 3, False),
        (316_000_001, Particulars(), 2, False),
    ],
)
def test_aircraft_and_drifting_beacons_are_no_ships(mmsi, particulars, knots, is_a_ship):
    assert plausible.is_a_ship(mmsi, particulars, np.full(9, knots)) == is_a_ship


@pytest.mark.parametrize(
    ("ships", "label"),
    [
        pytest.param([ship(1)], "tanker", id="one near ship"),
        pytest.param([ship(1), ship(-3)], None, id="another within 4 km"),
        pytest.param([ship(1, knots=0)], None, id="at anchor"),
        pytest.param([ship(1, YACHT._replace(label="vessel"), knots=0)], "background", id="a yacht at anchor"),
        pytest.param([ship(1, times=range(0, 2900, 60))], None, id="lost while near"),
        pytest.param([ship(1, times=range(91, 6000, 364))], "tanker", id="every other report missed"),
    ],
)
def test_the_label_that_ais_gives(ships, label):
    (stretch,) = stretches(evidence(*ships), lambda times: times > 0, Radii(), 2990, 20)
    assert stretch.label == label


@pytest.mark.parametrize(
    ("by_ais", "sound", "label"),
    [
        ("tanker", Sound.PASSAGE_OF_THE_NEAR_SHIP, "tanker"),
        ("tanker", Sound.PASSAGE_WITHOUT_AIS, None),
        ("tanker", Sound.PASSAGE_IN_DOUBT, None),
        ("background", Sound.NO_SHIP, "background"),
        ("background", Sound.SHIP_OUTSIDE_A_PASSAGE, None),
    ],
)
def test_ais_teaches_only_what_the_sound_agrees_with(by_ais, sound, label):
    assert lesson(Lesson(by_ais), sound).label == label

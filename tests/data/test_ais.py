import gzip
import json
import math
import zipfile
from compression import zstd
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyais.encode import encode_dict
from support.shipping import LAYOUTS, NOON, POSITION, checked, far_away, track, write_log

from edge_uatr import UatrError
from edge_uatr.ais import nmea
from edge_uatr.ais import stretches as traffic
from edge_uatr.ais.evidence import unpacked
from edge_uatr.ais.log import AisLog
from edge_uatr.ais.matching import Heard, match
from edge_uatr.ais.sources import Source, reception
from edge_uatr.ais.store import AisStore
from edge_uatr.ais.tracks import reduced_to, tracks

TANKER = track(316000001, 80, 3000, 1)
RECEIVER = far_away(-600, 7200)
SWELL = Heard(NOON + 2700, NOON + 3300, NOON + 3010, near_peak_s=300, rise_db=20)


def store_of(path):
    store = AisStore()
    store.watch(POSITION)
    store.add(AisLog(path))
    return store


def stretches(tmp_path, fixes, layout="marinecadastre 2025", radii=None):
    store = store_of(write_log(tmp_path / "ais.log", fixes, layout))
    ais = store.evidence(POSITION, NOON, NOON + 6000), partial(store.was_receiving, POSITION)
    return list(traffic.stretches(*ais, radii or traffic.Radii(), NOON, 6000))


def evidence_of(tmp_path, fixes, heard=SWELL):
    store = store_of(write_log(tmp_path / "ais.csv", fixes))
    found = store.evidence(POSITION, heard.times[0], heard.times[-1])
    return found._replace(reception=reception(store, [], POSITION, heard.start, heard.end))


def moved(fixes, at_s, north_km):
    """The same track, with the fix of that second so far north of the hydrophone."""
    wild = {"latitude": POSITION[0] + north_km / 111.195, "longitude": POSITION[1]}
    return [fix._replace(**wild) if fix.time == NOON + at_s else fix for fix in fixes]


def at(found, seconds):
    (stretch,) = (s for s in found if s.start_s <= seconds < s.end_s)
    return stretch.label or stretch.why_not


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_stretches_that_geometry_does(tmp_path, layout):
    found = stretches(tmp_path, TANKER + RECEIVER, layout)
    assert [s.label for s in found] == ["background", None, "tanker", None, "background"]
    near_s, far_s = (math.sqrt(km**2 - 1) / (12 * 1.852 / 3600) for km in (2, 8))
    assert [s.end_s - 3000 for s in found[:4]] == pytest.approx([-far_s, -near_s, near_s, far_s], abs=3)
    assert (found[2].mmsi, found[2].knots, found[2].range_km) == (316000001, 12, pytest.approx(1.38, abs=0.02))


@pytest.mark.parametrize(
    ("fixes", "verdict"),
    [
        (track(1, 30, 3000, 1), "vessel"),
        (track(1, 0, 3000, 1), "vessel"),
        (track(1, 52, 3000, 1) + track(2, 70, 3000, -4.5), "tug"),
        (TANKER + track(2, 70, 3000, -3.5, knots=0), traffic.SEVERAL),
        (track(1, 70, 3000, 1, knots=0), traffic.STILL),
        (track(1, 70, 3000, 5), traffic.BETWEEN),
        (TANKER + track(2, 30, 3000, 0.5, knots=0.4), "tanker"),
        (track(2, 30, 3000, 6, knots=0), "background"),
        ([fix for fix in TANKER if abs(fix.time - NOON - 3000) > 600], traffic.LOST),
        ([fix for fix in TANKER if fix.time < NOON + 2900], traffic.LOST),
    ],
)
def test_a_type_is_given_only_when_it_is_sure(tmp_path, fixes, verdict):
    assert at(stretches(tmp_path, fixes + RECEIVER), 3000) == verdict


def test_a_hole_in_the_log_is_unknown_and_the_radii_are_options(tmp_path):
    found = stretches(tmp_path, [fix for fix in RECEIVER if not 1000 < fix.time - NOON < 2000])
    assert [at(found, seconds) for seconds in (500, 1500, 2500)] == ["background", traffic.HOLE, "background"]
    assert at(stretches(tmp_path, track(1, 70, 3000, 5) + RECEIVER, radii=traffic.Radii(6, 6, 9)), 3000) == "cargo"


@pytest.mark.parametrize("name", ["tagblock", "typeexamples"])
def test_real_nmea_decodes_as_libais_says(data, name):
    reports = [r for r in AisLog(data / f"ais/{name}.nmea") if r.is_ship and not math.isnan(r.latitude)]
    expected = [
        m
        for m in map(json.loads, (data / f"ais/{name}.json").read_text().splitlines())
        if m["type"] in (1, 2, 3, 18, 19, 27) and abs(m["lon"]) <= 180 and abs(m["lat"]) <= 90
    ]
    assert [(r.mmsi, r.latitude, r.longitude) for r in reports] == [
        (m["mmsi"], pytest.approx(m["lat"], abs=1e-4), pytest.approx(m["lon"], abs=1e-4)) for m in expected
    ]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("gatehouse-stream.nmea", 1276256771.39),
        ("marinecadastre.csv", 1673395200),
        ("danish-maritime-authority.csv", 1527811200),
        ("tagblock.nmea", 1418169601),
    ],
)
def test_real_logs_are_read_with_their_times(data, name, start):
    reports = list(log := AisLog(data / "ais" / name))
    assert reports[0].time == start
    assert log.bad_lines <= len(reports) / 50


def test_a_real_log_without_times_says_so(data):
    with pytest.raises(UatrError, match="no times"):
        list(AisLog(data / "ais/no-times.nmea"))


@given(st.sampled_from(list(LAYOUTS)), st.lists(st.tuples(st.integers(70, 9999), st.binary(max_size=6)), max_size=3))
def test_damage_costs_only_the_lines_that_it_touches(tmp_path, layout, damage):
    content = (path := write_log(tmp_path / "ais.log", TANKER[:20], layout)).read_bytes()
    whole = len(list(AisLog(path)))
    for at_byte, junk in damage:
        content = content[:at_byte] + junk + content[at_byte + 1 :]
    path.write_bytes(content)
    with suppress(UatrError):
        store_of(path)
    assert len(list(AisLog(path))) >= whole - 2 * len(damage)


@pytest.mark.parametrize("layout", ["tag blocks", "marinecadastre"])
def test_packed_logs_read_as_plain_ones_do(tmp_path, layout):
    plain = write_log(tmp_path / "ais.log", TANKER, layout)
    (tmp_path / "ais.gz").write_bytes(gzip.compress(plain.read_bytes()))
    with zipfile.ZipFile(tmp_path / "ais.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.write(plain, "2024/ais.csv")
    (tmp_path / "ais.csv.zst").write_bytes(zstd.compress(plain.read_bytes()))
    logs = [repr(list(AisLog(tmp_path / name))) for name in ("ais.log", "ais.gz", "ais.zip", "ais.csv.zst")]
    assert logs == [logs[0]] * 4


@pytest.mark.parametrize(
    ("fixes", "verdict", "mmsi"),
    [
        (TANKER + RECEIVER, "matched", 316000001),
        (TANKER + track(2, 70, 3000, 5) + RECEIVER, "matched", 316000001),
        (TANKER + track(2, 70, 1900, 0.3) + RECEIVER, "matched", 316000001),
        (TANKER + track(2, 70, 3000, -1.5) + RECEIVER, "unknown", None),
        (TANKER + track(2, 30, 3000, 0.6) + RECEIVER, "matched", 316000001),
        (RECEIVER, "none", None),
        (track(2, 30, 3000, 0.2, knots=0) + RECEIVER, "none", None),
        (track(2, 70, 3000, 3, knots=0) + RECEIVER, "none", None),
        (track(2, 70, 4000, 1) + RECEIVER, "none", None),
        (track(2, 30, 3000, 6) + RECEIVER, "none", None),
        ([fix for fix in RECEIVER if abs(fix.time - NOON - 3000) > 400], "unknown", None),
        ([fix for fix in TANKER if fix.time < NOON + 2400] + RECEIVER, "unknown", None),
        ([fix for fix in track(2, 70, 3000, 6) if abs(fix.time - NOON - 3000) > 200] + RECEIVER, "unknown", None),
        (track(2, 0, 3000, 4.2, knots=20) + RECEIVER, "matched", 2),
        ([fix._replace(longitude=10) for fix in RECEIVER], "unknown", None),
        (moved(track(2, 70, 3000, 14), 3000, 0.3) + RECEIVER, "none", None),
        (moved(track(2, 70, 3000, 60, reach_s=3000), 3000, 0.3) + RECEIVER, "none", None),
        (moved(TANKER, 3000, 12) + RECEIVER, "matched", 316000001),
        (track(2, 30, 3000, 7) + track(2, 30, 3015, -7) + RECEIVER, "none", None),
        (track(111316001, 0, 3000, 0.5, knots=40, reach_s=600) + RECEIVER, "none", None),
        (track(316000002, 0, 3000, 0.5, knots=95, reach_s=600) + RECEIVER, "none", None),
        (track(970123456, 0, 3000, 0.2, knots=5) + RECEIVER, "none", None),
        (track(190123456, 30, 3000, 0.2, knots=1.5) + RECEIVER, "none", None),
        (track(316000002, 0, 3000, 0.2, knots=1.5) + RECEIVER, "none", None),
        (track(316000002, 30, 3000, 0.2, knots=1.5) + RECEIVER, "matched", 316000002),
        (track(2, 70, 3000, 1, reach_s=1991, every_s=362) + RECEIVER, "matched", 2),
    ],
)
def test_a_passage_is_matched_by_its_time_of_closest_approach(tmp_path, fixes, verdict, mmsi):
    evidence = evidence_of(tmp_path, fixes)
    stored = unpacked(reduced_to(evidence, tracks(evidence, SWELL.times), *SWELL.times[[0, -1]]).packed())
    for found in (
        match(each, SWELL) for each in (evidence, stored, stored.merged(evidence_of(tmp_path, RECEIVER[:1])))
    ):
        assert (found.verdict, found.ship and found.ship.mmsi) == (verdict, mmsi)
        assert bool(found.why_unknown) == (verdict == "unknown")


@pytest.mark.parametrize(
    ("heard", "north_km", "verdict"),
    [
        (Heard(NOON + 2950, NOON + 3050, NOON + 3000, near_peak_s=30, rise_db=25), 5, "none"),
        (Heard(NOON + 2950, NOON + 3050, NOON + 3000, near_peak_s=30, rise_db=7), 5, "unknown"),
        (Heard(NOON + 2000, NOON + 4000, NOON + 3000, near_peak_s=1800, rise_db=25), 10, "unknown"),
        (Heard(NOON + 1250, NOON + 1300), 1, "unknown"),
        (Heard(NOON + 2950, NOON + 3050, NOON + 3000, near_peak_s=95, rise_db=25), 20, "unknown"),
        (Heard(NOON + 2950, NOON + 3000), 20, "unknown"),
        (Heard(NOON + 2950, NOON + 3000), 26, "none"),
    ],
)
def test_a_far_ship_casts_doubt_on_a_swell_that_is_long_faint_or_not_yet_over(tmp_path, heard, north_km, verdict):
    assert match(evidence_of(tmp_path, track(2, 70, 3000, north_km) + RECEIVER, heard), heard).verdict == verdict


@pytest.mark.parametrize("twin", [track(316000001, 70, 3015, 100), track(316000001, 0, 3015, 15)])
def test_two_ships_with_one_mmsi_lend_each_other_no_type(tmp_path, twin):
    assert at(stretches(tmp_path, TANKER + twin + RECEIVER), 3000) == "vessel"


def test_sentences_are_read_whatever_their_talker_and_without_line_ends_but_not_the_receivers_own():
    def sentence(start, mmsi):
        fields = encode_dict({"type": 1, "mmsi": mmsi, "lat": 49, "lon": -123})[0][6:-3]
        return f"!{checked(start + fields)}"

    line, bad = sentence("B1VDM", 1) + sentence("AIVDO", 2) + sentence("AIVDM", 3), []
    assert ([report.mmsi for report in nmea.reports([line, "noise"], bad.append)], bad) == ([1, 3], [2])


@pytest.mark.parametrize(
    ("other", "is_log", "is_proof"),
    [
        (far_away(-600, 7200), False, True),
        (far_away(-600, 2400), False, False),
        (far_away(-600, 2400) + far_away(3600, 7200), True, False),
        (far_away(-99_000, -90_000), False, True),
        (far_away(-9000, -600), True, True),
        ([fix._replace(longitude=10) for fix in far_away(-600, 2400)], False, True),
        (far_away(-600, 2400) + [fix._replace(longitude=10) for fix in far_away(2400, 4000)], False, False),
        (far_away(0, 60) + [fix._replace(longitude=10) for fix in RECEIVER], False, True),
    ],
)
def test_every_source_that_lately_covered_the_place_must_keep_up(tmp_path, other, is_log, is_proof):
    store, sources = AisStore(), [Source("one", is_log), Source("other", is_log)]
    store.watch(POSITION)
    for source, fixes in zip(sources, (RECEIVER, other), strict=True):
        store.add(source.counted(AisLog(write_log(tmp_path / "ais.csv", fixes))), source.name)
    why = reception(store, sources, POSITION, SWELL.start, SWELL.end).why_no_proof
    assert why is None if is_proof else "other" in why

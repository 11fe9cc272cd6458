import csv
import json
import math
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.processes import uatr
from support.shipping import LAYOUTS, NOON, POSITION, far_away, track, write_log
from support.signals import wav

from edge_uatr import UatrError
from edge_uatr.ais import traffic
from edge_uatr.ais.log import Log
from edge_uatr.ais.traffic import Radii, Traffic
from edge_uatr.data import dataset

TANKER = track(316000001, 80, 3000, 1)
RECEIVER = far_away(-600, 7200)


def stretches(tmp_path, fixes, layout="marinecadastre 2025", radii=None):
    around = Traffic(POSITION, radii or Radii(), NOON, NOON + 6000)
    around.add(Log(write_log(tmp_path / "ais.log", fixes, layout)))
    around.check()
    return list(around.stretches(NOON, 6000))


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
        ([fix for fix in TANKER if abs(fix.time - NOON - 3000) > 600], traffic.LOST),
        ([fix for fix in TANKER if fix.time < NOON + 2900], traffic.LOST),
    ],
)
def test_a_type_is_given_only_when_it_is_sure(tmp_path, fixes, verdict):
    assert at(stretches(tmp_path, fixes + RECEIVER), 3000) == verdict


def test_a_hole_in_the_log_is_unknown_and_the_radii_are_options(tmp_path):
    found = stretches(tmp_path, [fix for fix in RECEIVER if not 1000 < fix.time - NOON < 2000])
    assert [at(found, seconds) for seconds in (500, 1500, 2500)] == ["background", traffic.HOLE, "background"]
    assert at(stretches(tmp_path, track(1, 70, 3000, 5) + RECEIVER, radii=Radii(6, 6, 9)), 3000) == "cargo"


def test_a_log_from_another_time_or_sea_is_an_error(tmp_path):
    with pytest.raises(UatrError, match=r"\(2024-02-04 .* does not overlap"):
        stretches(tmp_path, far_away(86_400, 90_000))
    with pytest.raises(UatrError, match="--position"):
        stretches(tmp_path, [fix._replace(longitude=123.5) for fix in RECEIVER])


@pytest.mark.parametrize("name", ["tagblock", "typeexamples"])
def test_real_nmea_decodes_as_libais_says(data, name):
    reports = [r for r in Log(data / f"ais/{name}.nmea") if r.is_ship and not math.isnan(r.latitude)]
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
        ("tagblock.nmea", 1418172113),
    ],
)
def test_real_logs_are_read_with_their_times(data, name, start):
    reports = list(log := Log(data / "ais" / name))
    assert reports[0].time == start
    assert log.bad_lines <= len(reports) / 50


def test_a_real_log_without_times_says_so(data):
    with pytest.raises(UatrError, match="no times"):
        list(Log(data / "ais/no-times.nmea"))


@given(st.sampled_from(list(LAYOUTS)), st.lists(st.tuples(st.integers(70, 9999), st.binary(max_size=6)), max_size=3))
def test_damage_costs_only_the_lines_that_it_touches(tmp_path, layout, damage):
    content = (path := write_log(tmp_path / "ais.log", TANKER[:20], layout)).read_bytes()
    whole = len(list(Log(path)))
    for at_byte, junk in damage:
        content = content[:at_byte] + junk + content[at_byte + 1 :]
    path.write_bytes(content)
    with suppress(UatrError):
        Traffic(POSITION, Radii(), NOON, NOON + 6000).add(Log(path))
    assert len(list(Log(path))) >= whole - 2 * len(damage)


def test_label_writes_what_train_reads_and_keeps_the_users_answers(tmp_path, tones):
    wav(tmp_path / "audio/-1_20240203T124930Z.wav", ("tanker", 60))
    wav(tmp_path / "audio/2_20240203T120000Z.wav", ("background", 30), ("cargo", 30), ("background", 30))
    wav(tmp_path / "audio/3_20240203T123500Z.wav", ("tanker", 30), seed=1)
    log, out = write_log(tmp_path / "ais.csv", TANKER + RECEIVER), tmp_path / "audio/site.csv"
    log.write_text(log.read_text() + "garbage\n")
    arguments = "label", tmp_path / "audio", "--ais", log, "--position", "49.0,-123.5", "--model", tones, "--out", out
    done = uatr(*arguments)
    assert all(
        words in done.stdout
        for words in ("1.0 minutes  tanker, 1 vessels", "0.5 minutes  thrown away", "1 passages are unexplained")
    )
    assert "Skipped 1 bad lines" in done.stderr
    with out.open() as file:
        (blank,) = (row for row in csv.DictReader(file) if not row["label"])
    assert (blank["start_s"], blank["end_s"], blank["heard_as"]) == ("30.0", "60.0", "cargo")
    assert (out.parent / blank["spectrogram"]).read_bytes().startswith(b"\x89PNG")
    assert [(r.label, r.duration_s, r.vessel) for r in dataset.read(out)] == [
        ("tanker", 60, "316000001"),
        *[("background", 30, "")] * 2,
    ]

    out.write_text(out.read_text().replace(".wav,,30.0", ".wav,vessel,30.0"))
    uatr(*arguments)
    assert "vessel" in [r.label for r in dataset.read(out)]
    wav(tmp_path / "audio/undated.wav", ("tanker", 3))
    assert "undated.wav has no readable date" in uatr(*arguments, fails=True).stderr


def test_dead_audio_gets_no_label_and_a_broken_file_costs_only_itself(tmp_path, tones):
    wav(tmp_path / "audio/20240203T124930Z.wav", ("tanker", 30))
    wav(tmp_path / "audio/20240203T125000Z.wav", ("zeros", 30))
    wav(tmp_path / "audio/20240203T120000Z.wav", ("zeros", 30))
    cut = wav(tmp_path / "audio/20240203T120100Z.flac", ("background", 60))
    cut.write_bytes(cut.read_bytes()[:500_000])
    options = "--ais", write_log(tmp_path / "ais.csv", TANKER + RECEIVER), "--position", "49,-123.5", "--model", tones
    done = uatr("label", tmp_path / "audio", *options, "--out", tmp_path / "site.csv", fails=True)
    assert f"{cut} is damaged" in done.stderr
    assert "1.0 minutes  thrown away: the audio was dead" in done.stdout
    assert [r.label for r in dataset.read(tmp_path / "site.csv")] == ["tanker"]

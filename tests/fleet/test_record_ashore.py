"""Every hour, level and outage ashore comes from the record, and says no more than the record does."""

import csv
import io
import random
import time
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image
from support.browser import chromium
from support.fleet import health, passage, publish, record, status, store
from support.processes import SYNCED, eventually, first, uatr
from support.signals import wav

from edge_uatr.core.record.rows import FAULTY
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views import export, report
from edge_uatr.fleet.views.selection import select

MARCH = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
HOUR, DAY = 3600, 86_400
NOW = MARCH + 10 * DAY


@pytest.fixture
def history(tmp_path):
    with closing(FleetHistory(tmp_path / "fleet.db")) as history:
        yield history


def table(history, lines, **parameters):
    with history.reading() as db:
        text = "".join(lines(db, select(db, parameters.items(), parameters, NOW), NOW))
    return list(csv.DictReader(io.StringIO(text)))


def columns(rows, *names):
    return [[row[name] for name in names] for row in rows]


def march(history, tz="UTC"):
    with history.reading() as db:
        _, month = report.month_of(select(db, [("month", "2026-03"), ("tz", tz)], ["month", "tz"], NOW), NOW)
        return report.report(db, "a", month, report.LocalHours(month), NOW)


def test_a_days_level_is_the_energy_mean_whatever_the_order_and_the_repeats(history):
    is_ship = np.arange(1440) % 10 == 0
    summaries = list(record("a", MARCH, 24, np.where(is_ship, -30, -50), ship_share=is_ship))
    stand_in = summaries[0] | {"seq": 5}
    store(history, *random.Random(0).sample(2 * summaries, 6), stand_in)
    (day,) = table(history, export.days_csv, to="2026-03-01")
    assert columns([day], "hours_heard", "hours_in_passages", "broadband", "median_broadband", "latency_ms") == [
        ["24.0", "2.4", "-39.6", "-48.0", "2.0"]
    ]
    (figures,) = march(history).figures
    assert figures.bands[0] == ("broadband", pytest.approx(-39.6, abs=0.05), [-50, -50, -30])
    assert (figures.raised_db["63"], figures.row_s) == (pytest.approx(10.4, abs=0.05), (60, 60))


def test_a_dead_hydrophone_is_an_outage_and_a_silent_link_is_not(history):
    store(
        history, *record("a", MARCH + 2 * DAY, 10), *record("a", MARCH + 2 * DAY + 10 * HOUR, 96, fate=FAULTY, number=2)
    )
    store(history, *record("a", MARCH + 8 * DAY, 24, boot="b2"))
    sound = march(history).sound
    assert [((o.start - MARCH) / HOUR, (o.end - MARCH) / HOUR, o.why) for o in sound.outages()] == [
        (58, 154, "faulty audio")
    ]
    assert [((o.start - MARCH) / HOUR, (o.end - MARCH) / HOUR) for o in sound.unreported()] == [(154, 192), (216, 240)]
    assert [seconds / HOUR for seconds in (sound.heard_s, sound.outage_s, sound.not_reported_s)] == [34, 96, 62]


@pytest.mark.parametrize("tz", ["UTC", "Asia/Kolkata", "Asia/Kathmandu", "America/Vancouver"])
def test_a_healthy_buoy_has_no_outage_in_any_zone_nor_after_a_wrong_clock(history, tz):
    store(history, health("a", 1, 86_400, clock_synced=False), *record("a", 86_400, 1, boot="b0", clock_synced=False))
    store(history, *record("a", MARCH + 2 * DAY, 8 * 24 - 0.25))
    found = march(history, tz)
    assert (found.sound.outages(), found.sound.not_reported_s) == ([], 900)
    assert "outage" not in {hour.state for row in found.days for hour in row.hours}
    assert sum(hour.state == "unreported" for row in found.days for hour in row.hours) <= 1
    assert len(table(history, export.days_csv, tz=tz)) < 12


def test_local_midnight_and_a_period_of_hours_cut_the_record_by_time(history):
    store(history, *record("a", NOW - 2 * DAY, 48, np.repeat([-60, -40], [2880 - 50, 50])))
    local = table(history, export.days_csv, tz="Asia/Kolkata")
    assert columns(local, "hours_heard") == [["18.5"], ["24.0"], ["5.5"]]
    assert columns(table(history, export.days_csv, hours="3"), "hours_heard") == [["3.0"]]
    odd = table(history, export.days_csv, **{"from": "2026-03-10T23:10", "to": "2026-03-10T23:52"})
    assert columns(odd, "hours_heard", "broadband") == [["0.7", "-40.0"]]


def test_a_change_of_calibration_shows_and_two_units_never_blend(history):
    calibrated = {"hydrophone": {"full_scale_db": 170, "response_db": {"63": -6}}, "boot": "b2"}
    store(history, *record("a", MARCH, 36), *record("a", MARCH + 36 * HOUR, 36, 120, **calibrated))
    store(history, passage("a", 1, MARCH + 40 * HOUR, boot="b2", id="b2-1"))
    words = "full scale 170 dB, response -6 dB at 63 Hz"
    assert columns(table(history, export.days_csv, to="2026-03-03"), "level_unit", "broadband", "calibration") == [
        ["dBFS", "-50.0", "uncalibrated"],
        ["", "", f"uncalibrated / {words}"],
        ["dB re 1 uPa", "120.0", words],
    ]
    assert table(history, export.passages_csv)[0]["calibration"] == words
    assert {(row["level_unit"], row["broadband"]) for row in table(history, export.levels_csv)} == {
        ("dBFS", "-50.0"),
        ("dB re 1 uPa", "120.0"),
    }
    found = march(history)
    assert [(each.unit, round(each.bands[0].energy_mean)) for each in found.figures] == [
        ("dBFS", -50),
        ("dB re 1 uPa", 120),
    ]
    assert found.sound.calibrations() == [(MARCH, "uncalibrated"), (MARCH + 36 * HOUR, words)]


def test_a_lost_summary_marks_its_day_until_it_comes(history):
    before, lost, after = record("a", MARCH, 30)
    store(history, status("a", passages_sent={}, summaries_sent={}), before, after)
    names = "hours_heard", "hours_not_reported", "summaries_missing"
    assert columns(table(history, export.days_csv, to="2026-03-01"), *names) == [["14.0", "10.0", "1"]]
    store(history, lost)
    assert columns(table(history, export.days_csv, to="2026-03-01"), *names) == [["24.0", "0", "0"]]


def test_summaries_that_the_broker_lost_are_fetched_again(idle_fleet, broker, shore, make_node, ships):
    node = make_node(audio=ships(1), mqtt={"url": broker.url})
    fleet = idle_fleet.start()
    node.start(SYNCED).wait()
    eventually(lambda: fleet.table("levels.csv"))
    fleet.kill()
    node.settings["audio"] = ships(4)
    node.start(SYNCED).wait()
    broker.stop()
    broker.start("false")
    fleet.start()
    node.settings["audio"] = ships(4, speed=1)
    node.start(SYNCED)
    eventually(lambda: sum(float(row["heard_s"]) for row in fleet.table("levels.csv")) >= 449)


def test_a_node_and_classify_give_the_same_minutes(fleet, broker, shore, make_node, tones, tmp_path):
    path = wav(tmp_path / "sea.wav", ("background", 100), ("tanker", 62), ("zeros", 33), ("background", 105))
    make_node(
        audio={"file": path, "speed": 0}, mqtt={"url": broker.url}, hydrophone={"full_scale_db": 170}
    ).start().wait()
    start = datetime.fromisoformat(first(shore, "summary")["time"])
    path = path.rename(tmp_path / f"{start:%Y%m%dT%H%M%S.%f}Z.wav")
    options = "--model", tones, "--format", "levels", "--full-scale-db", 170, "--time-pattern", "%Y%m%dT%H%M%S.%fZ"
    own = list(csv.DictReader(io.StringIO(uatr("classify", path, *options).stdout)))
    ashore = eventually(lambda: fleet.table("levels.csv"))
    assert (list(ashore[0]), ashore[0]["level_unit"]) == (list(own[0]), "dB re 1 uPa")

    def sums(rows):
        seconds = [sum(float(row[name]) for row in rows) for name in ("heard_s", "fault_s", "passage_s")]
        energy = sum(float(row["heard_s"]) * 10 ** (float(row["broadband"] or 0) / 10) for row in rows)
        return *seconds, 10 * np.log10(energy)

    assert sums(ashore) == pytest.approx(sums(own), abs=0.2)
    assert sums(own)[2] == pytest.approx(62, abs=4)


def test_the_pages_show_the_long_spectrogram_and_name_a_node_that_sends_no_record(fleet, shore):
    publish(shore, *record("a", MARCH, 20), *record("a", MARCH + 20 * HOUR, 10, fate=FAULTY, number=3))
    publish(shore, status("b", summary_every_s=0), passage("a", 1, MARCH + HOUR))
    fleet.settle(5)
    with chromium() as page:
        page.goto(f"{fleet.url}history?node=a&from=2026-03-01&to=2026-03-02")
        assert "was listening for 20.0 of 48.0 hours. Faulty or lost: 10.0. Not reported: 18.0." in page.inner_text(
            "main"
        )
        assert page.locator(".passage-ticks").get_attribute("d") == "M2.1 100v-4"
        picture = Image.open(io.BytesIO(fleet.fetch(page.locator("image").get_attribute("href")))).convert("RGBA")
        heard, outage, unreported = (picture.getpixel((round(picture.width * hour / 48), 5)) for hour in (10, 25, 40))
        assert (heard != outage, outage[3], unreported[3]) == (True, 255, 0)
        for path in ("#node=b", "history?node=b", f"report?node=b&month={time.strftime('%Y-%m')}"):
            page.goto(fleet.url + path)
            page.get_by_text("Add summary to its link.send").wait_for()

"""A folder of months, as recorders leave it."""

import csv
import io
import os
import threading
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.processes import SHORT_SPANS, classify, uatr
from support.sea import samples_of, swell, together
from support.signals import RATE, audio, wav

START = datetime(2021, 3, 4, 23, 50)


@pytest.fixture(scope="module")
def two_ships():
    return samples_of(tanker=together(swell(16, 8, 18, 10), swell(16, 13, 18, 10)))


def cut_up(folder, samples, file_s, every_s=None, name="7000.{:%y%m%d%H%M%S}.wav", start=START):
    folder.mkdir(exist_ok=True)
    for at_s in range(0, len(samples) // RATE, every_s or file_s):
        path = folder / name.format(start + timedelta(seconds=at_s))
        soundfile.write(path, samples[at_s * RATE : (at_s + file_s) * RATE], RATE, "FLOAT")
    return folder


def passages(path, tones, *options, **more):
    found = classify(path, "--model", tones, "--passages", *options, kind="passage", **more)
    return [passage for passage in found if passage["state"] == "end"]


def table(*arguments, delimiter=","):
    return list(csv.DictReader(io.StringIO(uatr("classify", *arguments).stdout), delimiter=delimiter))


@pytest.mark.parametrize(("file_s", "jobs"), [(10, 1), (31, 3)])
def test_files_that_follow_on_give_the_passages_of_the_uncut_audio(tmp_path, tones, two_ships, file_s, jobs):
    whole = passages(cut_up(tmp_path / "whole", two_ships, 960), tones)
    joined = passages(cut_up(tmp_path / "cut", two_ships, file_s), tones, "--jobs", jobs, prelude=SHORT_SPANS)
    keys = "time", "duration_s", "label", "rise_db", "loudest_time", "levels"
    assert len(whole) == 2
    assert [[p[key] for key in keys] for p in joined] == [[p[key] for key in keys] for p in whole]
    for own, uncut in zip(joined, whole, strict=True):
        number, offset_s = divmod(uncut["offset_s"], file_s)
        name = f"7000.{START + timedelta(seconds=number * file_s):%y%m%d%H%M%S}.wav"
        assert (Path(own["file"]).name, own["offset_s"]) == (name, offset_s)


@pytest.mark.parametrize("other", ["7001.{:%y%m%d%H%M%S}.wav", "b/7000.{:%y%m%d%H%M%S}.wav"])
def test_two_recorders_are_never_joined(tmp_path, tones, other):
    (tmp_path / "b").mkdir()
    cut_up(tmp_path, audio(("tanker", 30)), 30)
    cut_up(tmp_path, audio(("tanker", 30)), 30, name=other, start=START + timedelta(seconds=30))
    assert [p["duration_s"] for p in passages(tmp_path, tones)] == [30, 30]


def test_a_duty_cycle_keeps_the_quiet_and_one_swell_and_no_window_spans_a_hole(tmp_path, tones):
    cut_up(tmp_path, samples_of(tanker=swell(30, 22, 18, 40)), 20, every_s=60)
    (passage,) = passages(tmp_path, tones)
    assert passage["duration_s"] > 120
    assert {window["offset_s"] for window in classify(tmp_path, "--model", tones)} == {0, 3, 6, 9, 12, 15}


def test_a_ship_in_a_lone_file_of_ten_seconds_is_not_lost(tmp_path, tones):
    for hour, kind in enumerate(["background", "tanker", "background"]):
        wav(tmp_path / f"20210304_0{hour}0000.wav", (kind, 10))
    assert [(p["label"], p["time"]) for p in passages(tmp_path, tones)] == [("tanker", "2021-03-04T01:00:00Z")]


def test_a_damaged_file_in_a_run_costs_only_itself(tmp_path, tones):
    cut_up(tmp_path, audio(("tanker", 90)), 30)
    sorted(tmp_path.iterdir())[1].write_bytes(b"")
    done = uatr("classify", tmp_path, "--model", tones, "--format", "csv", fails=True)
    assert (done.stdout.count("tanker,"), done.stderr.count(".wav")) == (1 + 20, 1)


def test_days_are_summed_up_as_the_fleet_does(tmp_path, tones, two_ships):
    before, after = table(cut_up(tmp_path, two_ships, 60), "--model", tones, "--format", "days")
    assert [(d["day"], d["passages"], d["tanker"]) for d in (before, after)] == [
        ("2021-03-04", "1", "1"),
        ("2021-03-05", "1", "1"),
    ]
    assert [float(d["hours_heard"]) for d in (before, after)] == pytest.approx([10 / 60, 6 / 60], abs=0.01)


def test_joined_files_make_one_picture(tmp_path, tones, two_ships):
    uatr("classify", cut_up(tmp_path / "a", two_ships, 120), "--model", tones, "--plot", tmp_path / "a.svg")
    assert all(words in (tmp_path / "a.svg").read_text() for words in ("and 7 more", "above the quiet", "00:00"))


def test_a_leading_calibration_tone_stays_out_of_the_levels(tmp_path, tones):
    samples = audio(("tanker", 60))
    soundfile.write(tmp_path / "clean.wav", samples, RATE)
    samples[: 2 * RATE] += 0.7 * np.sin(2 * np.pi * 1000 * np.arange(2 * RATE) / RATE)
    soundfile.write(tmp_path / "tone.wav", samples, RATE)
    clean, tone = (p["levels"]["broadband"] for p in passages(tmp_path, tones))
    assert tone == pytest.approx(clean, abs=0.2)


def test_ravens_high_frequency_is_below_half_the_sample_rate(tmp_path):
    (row,) = table(wav(tmp_path / "a.wav", ("cargo", 3), rate=8000), "--format", "raven", delimiter="\t")
    assert int(row["High Freq (Hz)"]) < 4000


def test_a_sud_file_is_named_and_a_pipe_in_a_folder_does_not_hang(tmp_path, tones):
    content = wav(tmp_path / "a.wav", ("cargo", 3)).read_bytes()
    (tmp_path / "7000.210304050607.sud").write_bytes(bytes(1000))
    os.mkfifo(pipe := tmp_path / "live.wav")
    done = uatr("classify", tmp_path, "--model", tones, fails=True)
    assert "cargo" in done.stdout
    assert all(words in done.stderr for words in (".sud", "SoundTrap", "live.wav"))
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert [window["label"] for window in classify(pipe, "--model", tones)] == ["cargo"]


def test_a_flac_that_overstates_its_length_gives_the_same_for_any_jobs(tmp_path, tones):
    content = bytearray((path := wav(tmp_path / "a.flac", ("tanker", 100))).read_bytes())
    content[22:26] = (200 * RATE).to_bytes(4)
    path.write_bytes(content)
    one, many = (
        uatr("classify", path, "--model", tones, "--format", "csv", "--jobs", jobs, prelude=SHORT_SPANS).stdout
        for jobs in (1, 3)
    )
    assert one == many
    assert one.count("\n") == 1 + 33

"""Each second of a recorder's audio counts once, however its files were cut, stamped or copied."""

import csv
import shutil
from datetime import datetime, timedelta

import numpy as np
import pytest
import soundfile
from support.processes import uatr
from support.sea import samples_of, swell
from support.signals import RATE, audio

from edge_uatr.audio import folders
from edge_uatr.audio.joining import Collection
from edge_uatr.audio.start_time import Dating
from edge_uatr.audio.survey import Reading

SEA = audio(("background", 60))


def write(folder, from_s, to_s, stamp_s=None, ending=".wav", samples=SEA):
    stamp = datetime(2023, 6, 15, 12) + timedelta(seconds=from_s if stamp_s is None else stamp_s)
    folder.mkdir(exist_ok=True)
    path = folder / f"site_{stamp:%Y%m%d_%H%M%S}{ending}"
    soundfile.write(
        path, samples[round(from_s * RATE) : round(to_s * RATE)], RATE, "PCM_24" if "wav" in ending else None
    )
    return path


def streams_in(folder):
    """Each stream's samples, and how many runs without a hole there are."""
    reading, found = Reading(Dating()), {}
    for placed in (collection := Collection(folders.find(folder), reading)):
        with reading.open((piece := placed.piece).path) as file:
            found.setdefault(placed.stream, []).extend(file.blocks(99, piece.from_s, piece.from_s + piece.duration_s))
    return [np.concatenate(each) for each in found.values()], sum(not placed.follows_on for placed in collection)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ([(0, 22), (20, 42), (40, 60)], "Counted once"),
        ([(0, 22.4), (20.3, 42.7), (40.6, 60)], "Counted once"),
        ([(0, 20), (20, 40), (20, 40, None, " (1).wav"), (40, 60)], "same audio"),
        ([(0, 20), (20, 40), (20, 30, None, " - Copy.wav"), (40, 60)], "Counted once"),
        ([(0, 30), (30, 60), (0, 30, None, ".flac"), (30, 60, None, ".flac")], "same audio"),
        ([(0, 20), (20, 40, 18), (40, 60, 38)], "stamps overlap"),
        ([(0, 10), (10, 20), (20, 30), (30, 40, 13), (40, 50, 23), (50, 60, 33)], "clock set back"),
    ],
)
def test_overlapping_files_give_the_uncut_audio(tmp_path, caplog, files, said):
    caplog.set_level("INFO")
    for file in files:
        write(tmp_path, *file)
    (samples,), runs = streams_in(tmp_path)
    np.testing.assert_allclose(samples, SEA, atol=1e-4)
    assert (runs, said in caplog.text, "site_2023" in caplog.text) == (1, True, True)


def test_a_copy_in_another_folder_is_passed_over_and_another_recorder_is_not(tmp_path):
    write(tmp_path / "a", 0, 20), write(tmp_path / "b", 20, 40, stamp_s=0)
    shutil.copytree(tmp_path / "a", tmp_path / "backup")
    assert [len(samples) / RATE for samples in streams_in(tmp_path)[0]] == [20, 20]


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("site_20200601_010000_Z.WAV", "2020-06-01T01:00:00"),
        ("site_20200601_010000_Zone1.wav", "2020-06-01T05:00:00"),
        ("S20210205T035946676+1000_E20210205T035949676+1000.wav", "2021-02-04T17:59:46.676"),
        ("NRS11_20191023_222260.flac", "2019-10-24T02:23:00"),
        ("dive.wav", ""),
    ],
)
def test_odd_stamps_are_read_and_a_file_without_one_is_named(tmp_path, tones, name, time):
    soundfile.write(tmp_path / name, SEA[: 3 * RATE], RATE)
    done = uatr("classify", tmp_path, "--model", tones, "--format", "csv", "--timezone", "America/New_York")
    (row,) = csv.DictReader(done.stdout.splitlines())
    assert (row["time"][: len(time) or None], "has no time" in done.stderr) == (time, not time)


def test_a_flattened_swell_and_a_wrong_channel_are_explained(tmp_path, tones):
    steps = samples_of(tanker=swell(4, 2, 3, 400)).reshape(-1, 3 * RATE)
    levelled = np.r_[audio(("background", 600)), np.resize(steps[-80:], 240 * RATE)].reshape(-1, 3 * RATE)
    levelled = (0.05 * levelled / levelled.std(axis=1, keepdims=True)).ravel()
    hiss = np.random.default_rng(0).normal(0, 1e-4, len(levelled))
    soundfile.write(path := tmp_path / "20230615_120000.wav", np.column_stack((hiss, levelled)), RATE)
    assert "give --channel 2" in uatr("classify", path, "--model", tones, "--passages").stderr
    assert "automatic gain" in uatr("classify", path, "--model", tones, "--passages", "--channel", 2).stderr

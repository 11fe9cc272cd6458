import struct
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from support.processes import classify, uatr
from support.signals import RATE, audio, wav

from edge_uatr import UatrError
from edge_uatr.audio.reader import AudioFile
from edge_uatr.audio.start_time import Dating
from edge_uatr.audio.time_zones import time_zone

RECORDERS = {
    "67416073.210610033655.flac": "2021-06-10 03:36:55",
    "channelA_2021-10-11_13-11-09.wav": "2021-10-11 13:11:09",
    "multichannel_220925_223450.wav": "2022-09-25 22:34:50",
    "LJ21P1_130617_094835_10s_2xSealBomb.x.wav": "2013-06-17 09:48:35",
    "AUDIOMOTH.WAV": "2021-05-01 23:32:00",
    "A101_3.WAV": "2018-12-31 12:40:06",
}


@pytest.mark.parametrize("name", RECORDERS)
def test_real_recorders_files_read_whole_and_are_dated(data, name):
    path = data / "recorders" / name
    with AudioFile(path) as file:
        assert sum(map(len, file.blocks(1))) == soundfile.info(path).frames
        assert Dating().start_of(file) == datetime.fromisoformat(RECORDERS[name] + "Z")


def start_of(folder, name, **dating):
    with AudioFile(wav(folder / name, ("cargo", 0.01), format="WAV")) as file:
        return Dating(**dating).start_of(file)


@pytest.mark.parametrize(
    "name",
    [
        "5783.210304050607.wav",
        "AMAR173.4.20210304T050607Z.wav",
        "SBW1234_20210304_050607.wav",
        "RBW6661_20210304050607.wav",
        "PAM_20210304_050607_000.wav",
        "ICLISTENHF1251_20210304T050607.000Z.flac",
        "site 2021-03-04 05.06.07.wav",
        "2021-03-04T07:06:07+02:00.wav",
        "2021-03-04T07-06-07+02.wav",
        "GR01_671363112_210304050607_Chorus.wav",
        "SOCAL_210304_050607.x.wav",
        "7000.210304070607+0200.wav",
        "lab_2021_03_03_22_06_07_PDT.wav",
        "20210304_140607_JST.wav",
        "buoy 20210303T233607-0530.wav",
        "20210304_060607_UTC+1.wav",
        "1614834367.wav",
        "rec_1614834367000.wav",
        "20210304_050607-20210304_060607.wav",
    ],
)
def test_recorders_names_give_the_start(tmp_path, name):
    assert start_of(tmp_path, name) == datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    "name",
    [
        "10.wav",
        "045829.wav",
        "20210304.wav",
        "20211304_050607.wav",
        "04-03-2021_050607.wav",
        "04032021_050607.wav",
        "201210051230.wav",
        "2021-06-10 03-36-55 PM.wav",
    ],
)
def test_a_name_without_a_clear_date_is_not_guessed(tmp_path, name):
    assert start_of(tmp_path, name) is None


def test_a_pattern_and_a_zone_can_be_given(tmp_path):
    oslo = {"zone": time_zone("Europe/Oslo"), "pattern": "%d.%m.%Y %Hh%M"}
    assert start_of(tmp_path, "b7 04.07.2021 05h06.wav", **oslo) == datetime(2021, 7, 4, 3, 6, tzinfo=UTC)
    assert start_of(tmp_path, "20210704T050607Z.wav", zone=time_zone("-08:00")).hour == 5
    with pytest.raises(UatrError, match="clocks change"):
        start_of(tmp_path, "31.10.2021 02h30.wav", **oslo)
    with pytest.raises(UatrError, match="needs a year"):
        start_of(tmp_path, "0506.wav", pattern="%H%M")


def wav_with(path, samples, **chunks):
    """A 16-bit WAV file, with these chunks before its samples."""

    def chunk(name, content):
        return name.encode() + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)

    parts = {"fmt ": struct.pack("<HHIIHH", 1, 1, RATE, 2 * RATE, 2, 16), **chunks, "data": samples.tobytes()}
    path.write_bytes(chunk("RIFF", b"WAVE" + b"".join(chunk(*part) for part in parts.items())))
    return path


def pcm(seconds, seed=0):
    return (32767 * audio(("background", seconds), seed=seed)).astype("<i2")


def comment(text):
    return b"INFOICMT" + struct.pack("<I", len(text) + 2 - len(text) % 2) + text.encode() + bytes(2 - len(text) % 2)


def times_of(path, tones, *options):
    return [window["time"] and window["time"][:19] for window in classify(path, "--model", tones, *options)]


@pytest.mark.parametrize(
    ("name", "chunks"),
    [
        ("SMM00001_20210304_160607.wav", {"guan": b"GUANO|Version:1.0\nTimestamp:2021-03-04 16:06:07+11:00\n"}),
        ("take7.wav", {"guan": b"GUANO|Version: 1.0\nTimestamp: 2021-03-04T05:06:07Z\n"}),
        ("60406ABF.WAV", {"LIST": comment("Recorded at 05:06:07 04/03/2021 by AudioMoth 0FE081F80FE081F0 at gain 2")}),
    ],
)
def test_a_header_that_knows_its_zone_goes_before_the_name(tmp_path, tones, name, chunks):
    assert times_of(wav_with(tmp_path / name, pcm(3), **chunks), tones) == ["2021-03-04T05:06:07"]


@pytest.mark.parametrize("stated", ["2021-03-04T05:06:07", "2021-03-04T05:06:06", "3/4/2021 5:06:07 AM"])
def test_a_soundtraps_log_gives_the_zone_of_its_name(tmp_path, stated):
    (tmp_path / "7000.210304070607.log.xml").write_text(f'<ST><WavFileHandler SamplingStartTimeUTC="{stated}"/></ST>')
    assert start_of(tmp_path, "7000.210304070607.wav") == datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC)


def test_a_zone_that_stands_for_several_is_asked_for_and_the_file_still_classified(tmp_path, tones):
    path = wav(tmp_path / "20210304_103607_IST.wav", ("cargo", 3))
    done = uatr("classify", path, "--model", tones)
    assert "Give --timezone" in done.stderr
    assert "cargo" in done.stdout
    assert times_of(path, tones) == [None]
    assert times_of(path, tones, "--timezone", "Asia/Kolkata") == ["2021-03-04T05:06:07"]


@pytest.mark.parametrize(("version", "added"), [(0, b""), (2, bytes(4))])
def test_the_bursts_of_a_harp_file_keep_their_own_times(tmp_path, tones, version, added):
    entries = [struct.pack("<6BHII16x", 21, 3, 4, 5, minute, 7, 0, 0, 14 * RATE) + added for minute in (6, 26)]
    harp = bytes([version]) + bytes(35) + struct.pack("<H", 2) + bytes(18) + added + b"".join(entries)
    path = wav_with(tmp_path / "SITE01_210304_050607.x.wav", pcm(14), harp=harp)
    windows = classify(path, "--model", tones)
    assert [(w["time"][11:19], w["offset_s"]) for w in windows] == [
        ("05:06:07", 0),
        ("05:06:10", 3),
        ("05:26:07", 7),
        ("05:26:10", 10),
    ]


def test_what_a_triggered_audiomoth_left_out_is_counted(tmp_path, tones):
    blocks = 600 * 2 * RATE // 512
    marker = np.r_[[1 if blocks >> bit & 1 else -1 for bit in range(32)], np.zeros(224)].astype("<i2")
    before = pcm(4)[: (4 * 2 * RATE // 512 * 512 - 44) // 2]
    path = wav_with(tmp_path / "20210304_050600T.WAV", np.r_[before, marker, pcm(3, 1)])
    assert times_of(path, tones) == ["2021-03-04T05:06:00", "2021-03-04T05:16:03"]

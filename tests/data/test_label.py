import csv

import msgspec
import numpy as np
import pytest
import soundfile
from support.processes import uatr
from support.shipping import far_away, track, write_log
from support.signals import RATE, audio, wav

from edge_uatr.data import dataset

TANKER = track(316000001, 80, 3000, 1)
RECEIVER = far_away(-600, 7200)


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
        for words in ("1.0 minutes  tanker, vessels: 1", "0.5 minutes  thrown away", "no AIS ship fits: 1.")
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
    assert [r.label for r in dataset.read(tmp_path / "site.csv")] == ["background", "tanker"]


@pytest.fixture
def label(tmp_path, tones):
    def label(fixes, *options, fails=False):
        log, out = write_log(tmp_path / "ais.csv", fixes), tmp_path / "site.csv"
        done = uatr("label", tmp_path / "audio", "--ais", log, "--model", tones, "--out", out, *options, fails=fails)
        return list(csv.DictReader(out.read_text().splitlines())) if out.exists() else None, done.stderr

    return label


HERE = "--position", "49,-123.5"


@pytest.mark.parametrize("every_min", [1, 15])
def test_a_ship_without_ais_in_short_files_is_never_taught_as_empty_sea(tmp_path, label, every_min):
    for index, kind in enumerate(["background", "cargo", "cargo", "background"]):
        wav(tmp_path / f"audio/20240203T12{index * every_min:02}00Z.wav", (kind, 10))
    rows, _ = label(RECEIVER, *HERE)
    assert [row["label"] for row in rows] == ["background", "", "", "background"]


def test_a_moored_yacht_hides_neither_the_sea_nor_a_boat_without_ais(tmp_path, label):
    wav(tmp_path / "audio/20240203T124800Z.wav", ("background", 30), ("cargo", 30), ("background", 30))
    rows, _ = label(track(2, 30, 3000, 6, knots=0) + RECEIVER, *HERE)
    assert [row["label"] for row in rows] == ["background", "", "background"]


def test_an_empty_truncated_or_misdated_file_is_named_and_the_rest_labelled(tmp_path, label):
    content = bytearray((path := wav(tmp_path / "audio/a_20240203T124930Z.flac", ("tanker", 12))).read_bytes())
    content[22:26] = (24 * RATE).to_bytes(4)
    path.write_bytes(content)
    (tmp_path / "audio/b_20240203T120000Z.wav").touch()
    wav(tmp_path / "audio/c_20000101T000000Z.wav", ("cargo", 6))
    rows, errors = label(TANKER + RECEIVER, *HERE, fails=True)
    assert [(row["label"], row["end_s"]) for row in rows] == [("tanker", "12.0")]
    assert "b_2024" in errors
    assert "c_2000" in errors


def test_a_log_from_another_time_or_sea_is_an_error(tmp_path, label):
    wav(tmp_path / "audio/20240203T120000Z.wav", ("background", 6))
    assert "does not overlap" in label(far_away(86_400, 90_000), *HERE, fails=True)[1]
    assert "Check --position" in label([fix._replace(longitude=123.5) for fix in RECEIVER], *HERE, fails=True)[1]
    assert "Give --position" in label(RECEIVER, fails=True)[1]


def test_clips_carry_their_position(tmp_path, label):
    (tmp_path / "audio").mkdir()
    for node, latitude, kind in (("near", 49, "tanker"), ("south", 48.8, "background")):
        tag = {"edge_uatr_clip": 1, "node": node, "time": "2024-02-03T12:49:50Z", "clock_synced": True, "label": kind}
        tag |= {"passage": None, "full_scale_db": None, "position": {"latitude": latitude, "longitude": -123.5}}
        with soundfile.SoundFile(tmp_path / f"audio/{node}.flac", "w", RATE, 1) as file:
            file.comment = msgspec.json.encode(tag).decode()
            file.write(audio((kind, 20)))
    assert "22.2 km from --position" in label(TANKER + RECEIVER, *HERE, fails=True)[1]
    rows, _ = label(TANKER + RECEIVER)
    assert [(row["site"], row["label"]) for row in rows] == [("near", "tanker"), ("south", "background")]


def test_hiss_is_not_labelled_as_the_ship_on_the_other_channel(tmp_path, tones):
    both = np.c_[audio(("background", 60)) / 30, audio(("tanker", 60))]
    soundfile.write(path := tmp_path / "20240203T124930Z.wav", both, RATE, "FLOAT")
    log, out = write_log(tmp_path / "ais.csv", TANKER + RECEIVER), tmp_path / "site.csv"
    arguments = "label", path, "--ais", log, "--position", "49.0,-123.5", "--model", tones, "--out", out
    assert "--channel 2" in uatr(*arguments, fails=True).stderr
    uatr(*arguments, "--channel", 2)
    (recording,) = dataset.read(out)
    assert (recording.label, next(recording.blocks()).std() > 0.01) == ("tanker", True)

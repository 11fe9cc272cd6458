import csv
import io
import os

import numpy as np
import pytest
from matplotlib.image import imread
from support.processes import SHORT_SPANS, classify, uatr
from support.signals import wav

PASSAGE = ("background", 6), ("tanker", 30), ("background", 6)


def test_a_five_second_clip_gets_an_answer_from_each_shipped_model(tmp_path):
    path = wav(tmp_path / "clip.wav", ("background", 5), rate=44_100)
    assert [(w["label"], w["time"]) for w in classify(path)] == [("background", None)]
    assert [(w["label"], w["repeated"]) for w in classify(path, "--model", "lhknet")] == [("background", True)]


def test_bad_files_are_named_and_the_rest_are_done(tmp_path, tones):
    (tmp_path / "a-broken.wav").write_text("not audio")
    wav(tmp_path / "b-short.wav", ("cargo", 1))
    wav(tmp_path / "c-narrow.wav", ("cargo", 4), rate=8000)
    wav(tmp_path / "deep/good.WAV", ("cargo", 4))
    done = uatr("classify", tmp_path, tmp_path / "d-missing.wav", "--model", tones, fails=True)
    assert "good.WAV" in done.stdout
    assert "cargo" in done.stdout
    assert all(name in done.stderr for name in ("a-broken", "b-short", "c-narrow", "d-missing"))


def test_messages_carry_the_files_time_and_its_passages(tmp_path, tones):
    messages = classify(
        wav(tmp_path / "7.210304050607.wav", *PASSAGE), "--model", tones, "--full-scale-db", 170, kind=None
    )
    start, end = (m for m in messages if m["type"] == "passage")
    assert (start["state"], end["state"], start["id"]) == ("start", "end", end["id"])
    assert (end["time"], end["duration_s"], end["label"]) == ("2021-03-04T05:06:13Z", 30, "tanker")
    assert (end["levels"]["unit"], end["levels"]["bands"]["250"]) == ("dB re 1 uPa", pytest.approx(133, abs=0.2))
    assert len({(m["boot"], m["seq"]) for m in messages}) == len(messages) == 16


def test_csv_and_raven_tables_hold_text_as_text(tmp_path, tones):
    wav(tmp_path / "=1+1.wav", *PASSAGE)

    def table(*options, delimiter=","):
        return list(
            csv.DictReader(
                io.StringIO(uatr("classify", ".", "--model", tones, *options, cwd=tmp_path).stdout), delimiter=delimiter
            )
        )

    windows = table("--format", "csv")
    assert (len(windows), windows[2]["file"], windows[2]["label"]) == (14, "'=1+1.wav", "tanker")
    assert float(windows[2]["p_tanker"]) > 0.9
    (ship,) = table("--format", "raven", "--passages", delimiter="\t")
    assert [ship[key] for key in ("Selection", "Begin Time (s)", "End Time (s)", "Label")] == [
        "1",
        "6.0",
        "36.0",
        "tanker",
    ]


def test_the_plot_shows_the_label_in_its_colour(tmp_path, tones):
    uatr("classify", wav(tmp_path / "$x_{.wav", *PASSAGE), "--model", tones, "--plot", tmp_path / "plot.png")
    pixels = np.round(255 * imread(tmp_path / "plot.png")[..., :3])
    assert (pixels == [0xD5, 0x5E, 0x00]).all(axis=2).mean() > 0.03


@pytest.mark.parametrize("overlap", [0, 0.5, 0.123])
def test_several_processes_give_what_one_gives(tmp_path, tones, overlap):
    files = [wav(tmp_path / name, *PASSAGE * count, rate=22_050) for name, count in (("a.flac", 4), ("b.wav", 1))]
    one, many = (
        classify(*files, "--model", tones, "--overlap", overlap, "--jobs", jobs, kind=None, prelude=SHORT_SPANS)
        for jobs in (1, 3)
    )
    assert len(one) > 70
    for alone, shared in zip(one, many, strict=True):
        keys = "type", "file", "offset_s", "label", "levels"
        assert [alone.get(key) for key in keys] == [shared.get(key) for key in keys]
        assert alone["confidence"] == pytest.approx(shared["confidence"], abs=2e-3)


def test_memory_does_not_grow_with_the_file(tmp_path, tones):
    prelude = "import atexit, sys; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"

    def peak_mb(minutes):
        path = wav(tmp_path / "sea.wav", ("tanker", 60 * minutes))
        return (
            int(
                uatr("classify", path, "--model", tones, "--jobs", 1, prelude=prelude)
                .stderr.split("VmHWM:")[1]
                .split()[0]
            )
            / 1000
        )

    assert peak_mb(45) < peak_mb(15) + 5


def test_any_name_is_printed_in_any_locale(tmp_path, tones):
    wav(tmp_path / "Tromsø 海.wav", ("cargo", 3))
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    assert classify(tmp_path, "--model", tones, env=ascii_only)[0]["file"].endswith("Tromsø 海.wav")


def test_passages_alone_do_not_hide_a_dead_channel(tmp_path, tones):
    done = uatr("classify", wav(tmp_path / "a.wav", ("zeros", 9)), "--model", tones, "--passages")
    assert "3 dead, of 3 windows. Is the hydrophone on another --channel?\nNo passages." in done.stderr


def test_a_name_that_is_not_utf_8_can_be_drawn(tmp_path, tones):
    path = wav(tmp_path / "a.wav", ("cargo", 6)).rename(tmp_path / os.fsdecode(b"lat\xe9n.wav"))
    assert "lat\ufffdn.wav" in uatr("classify", path, "--model", tones, "--plot", tmp_path / "a.png").stdout
    assert (tmp_path / "a.png").exists()


def test_raven_places_a_file_after_all_of_an_mp3_that_understates_its_length(tmp_path, tones):
    (tmp_path / "a.mp3").write_bytes(2 * wav(tmp_path / "a.mp3", ("cargo", 10)).read_bytes())
    wav(tmp_path / "b.wav", ("tanker", 3))
    last = uatr("classify", tmp_path, "--model", tones, "--format", "raven").stdout.splitlines()[-1].split("\t")
    assert float(last[3]) == pytest.approx(20, abs=0.5)

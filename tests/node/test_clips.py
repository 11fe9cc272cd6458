import json
from datetime import datetime

import numpy as np
import pytest
import soundfile
from support.processes import classify
from support.signals import RATE, audio, wav


def test_a_passage_names_a_clip_of_its_loudest_part(make_node, tmp_path, tones):
    samples = audio(("background", 9), ("tanker", 120), ("background", 60))
    samples[60 * RATE : 63 * RATE] *= 4
    soundfile.write(tmp_path / "sea.wav", samples, RATE, "FLOAT")
    settings = {"clips": {"quota_mb": 9, "random_per_day": 0}, "hydrophone": {"full_scale_db": 170}}
    node = make_node(audio={"file": tmp_path / "sea.wav", "speed": 0}, **settings).start().wait()
    end = node.of("passage")[-1]
    (path,) = (node.state / "clips").iterdir()
    assert path.name == end["clip"]
    with soundfile.SoundFile(path) as clip:
        tag = json.loads(clip.comment)
        np.testing.assert_allclose(clip.read(), samples[round(51.5 * RATE) : round(71.5 * RATE)], atol=1e-6)
    assert {"node": "buoy", "label": "tanker", "passage": end["id"], "full_scale_db": 170}.items() <= tag.items()
    before = datetime.fromisoformat(end["loudest_time"]) - datetime.fromisoformat(tag["time"])
    assert before.total_seconds() == pytest.approx(10, abs=0.1)
    assert classify(path.rename(tmp_path / "renamed.flac"), "--model", tones)[0]["time"] == tag["time"]


def test_the_clip_is_of_the_ship_at_offsets_that_are_not_round(make_node, tmp_path, tones):
    replay = {"file": wav(tmp_path / "sea.wav", ("background", 9), ("tanker", 40), ("background", 90)), "speed": 0}
    node = make_node(audio=replay, overlap=0.3333, clips={"quota_mb": 9, "random_per_day": 0}).start().wait()
    labels = [window["label"] for window in classify(node.state / "clips", "--model", tones)]
    assert labels[2:4] == ["tanker", "tanker"]


def test_random_clips_keep_within_the_quota_oldest_out_first(make_node, tmp_path):
    replay = {"file": wav(tmp_path / "sea.wav", ("background", 900), subtype="FLOAT"), "speed": 0}
    node = make_node(audio=replay, clips={"quota_mb": 1, "length_s": 6, "random_per_day": 4000})
    (folder := node.state / "clips").mkdir(parents=True)
    (oldest := folder / "buoy_20200101T000000Z_random.flac").write_bytes(bytes(100_000))
    (folder / "notes.txt").write_text("not ours to delete")
    node.start().wait()
    sizes = [path.stat().st_size for path in folder.glob("*_random.flac")]
    assert 1e6 - max(sizes) - 100 < sum(sizes) <= 1e6
    assert (oldest.exists(), (folder / "notes.txt").exists()) == (False, True)


def test_no_audio_is_kept_unless_asked(make_node, tmp_path):
    node = make_node(audio={"file": wav(tmp_path / "sea.wav", ("tanker", 60)), "speed": 0}).start().wait()
    assert "clip" not in node.of("passage")[-1]
    assert not list(node.state.rglob("*.flac"))

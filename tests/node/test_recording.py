"""The node keeps its sound, and sends some of it ashore when asked."""

import base64
import io
import os
import shutil
import signal
import threading
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support.clock import node_config
from support.processes import classify, eventually, first, uatr
from support.signals import RATE, audio, wav

from edge_uatr.audio.growing_flac import GrowingFlac
from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages.builder import Stamp
from edge_uatr.node import disk_worker
from edge_uatr.node.disk_worker import DiskWorker
from edge_uatr.node.sound import fetch
from edge_uatr.node.sound.latest_audio import Excerpt, LatestAudio
from edge_uatr.node.sound.recording import Recording

NOON = datetime(2027, 3, 1, 12, tzinfo=UTC)


def files_of(state):
    return sorted((state / "recording").iterdir())


@pytest.fixture
def record(tmp_path, clock):
    """Record seconds of a tanker from an offset on, as dated by a clock that is so far behind."""
    disk, recordings = DiskWorker(may_wait=True), []

    def record(offset_s, seconds, behind_s=0, quota_mb=3):
        if not recordings:
            config = node_config(state_dir=str(tmp_path), recording={"quota_mb": quota_mb})
            recordings.append(Recording(config, disk, clock))
        for at_s in range(offset_s, offset_s + seconds):
            stamp = Stamp(NOON + timedelta(seconds=at_s - behind_s), not behind_s)
            recordings[0].push(Excerpt(at_s, RATE, [audio(("tanker", 1), seed=at_s)]), stamp)
        disk.submit(recordings[0].end_file)
        disk.finish()
        return recordings[0]

    return record


def test_the_files_hold_every_sample_and_are_joined_again(make_node, ships, tones, tmp_path):
    node = make_node(audio=ships(2), recording={"quota_mb": 8}).start().wait()
    assert len(files_of(node.state)) == 9
    recorded = np.concatenate([soundfile.read(path)[0] for path in files_of(node.state)])
    assert np.array_equal(recorded, soundfile.read(node.settings["audio"]["file"])[0])
    heard, again = (
        [datetime.fromisoformat(each["time"]).timestamp() for each in passages if each["state"] == "end"]
        for passages in (node.of("passage"), classify(node.state / "recording", "--model", tones, kind="passage"))
    )
    assert (len(heard), again) == (2, pytest.approx(heard, abs=0.01))
    place = "--node", "buoy", "--position", "49,-123", "--model", tones
    assert "2 passages" in uatr("import", node.state, "--db", tmp_path / "fleet.db", *place).stdout


@given(lengths=st.lists(st.integers(1, 9000), min_size=1, max_size=6))
def test_a_file_that_is_never_closed_holds_all_but_a_moment(tmp_path_factory, lengths):
    path = tmp_path_factory.mktemp("cut") / "open.flac"
    samples = np.random.default_rng(0).integers(-(2**23), 2**23, 5000 + sum(lengths)).astype(np.float32) / 2**23
    flac = GrowingFlac(path, RATE)
    for block in np.split(samples, 5000 + np.cumsum([0, *lengths[:-1]])):
        flac.write(block)
        flac.sync()
    # A power cut may also leave a part of a later frame.
    kept = soundfile.read(io.BytesIO(path.read_bytes() + b"\xff\xf8 half a frame"), dtype="float32")[0]
    assert len(samples) - 4096 <= len(kept)
    assert np.array_equal(kept, samples[: len(kept)])


def test_a_killed_node_leaves_a_recording_that_can_be_read(make_node, tmp_path, tones):
    node = make_node(audio={"file": wav(tmp_path / "a.wav", ("tanker", 200)), "speed": 6}, recording={"quota_mb": 999})
    node.start()
    eventually(lambda: len(node.of("window")) >= 8)
    node.kill()
    assert classify(node.state / "recording", "--model", tones)[0]["label"] == "tanker"


def test_the_oldest_go_first_even_if_an_earlier_run_was_dated_later(record, tmp_path):
    (folder := tmp_path / "recording").mkdir()
    soundfile.write(earlier_run := folder / "a_20300101T000000.000Z.flac", audio(("tanker", 20)), RATE)
    (folder / "notes.flac").write_text("not ours to delete")
    record(0, 140)
    *ours, notes = files_of(tmp_path)
    assert 2.3e6 < sum(path.stat().st_size for path in ours) <= 3e6
    assert (earlier_run.exists(), notes.name, ours[-1].name) == (False, "notes.flac", "a_20270301T120213.000Z.flac")


def test_the_room_of_the_outbox_is_never_taken(record, tmp_path, monkeypatch):
    def usage(_, size=302e6):
        return shutil._ntuple_diskusage(0, 0, size - sum(path.stat().st_size for path in files_of(tmp_path)))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    assert record(0, 100).problem is None
    assert 1.2e6 < sum(path.stat().st_size for path in files_of(tmp_path)) <= 2e6
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(_, 250e6))
    kept = files_of(tmp_path)
    assert "kept for the outbox" in record(100, 3).problem
    assert files_of(tmp_path) == kept


def test_files_are_renamed_once_the_clock_is_set(record, tmp_path):
    record(0, 9, behind_s=86_400)
    record(9, 3)
    assert [path.name[2:-5] for path in files_of(tmp_path)] == [f"20270301T1200{s:02}.000Z" for s in (0, 7, 9)]


def test_a_hung_disk_holds_up_no_audio_and_raises_an_alarm(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(disk_worker, "MOST_WAITING_BYTES", 200_000)
    disk, is_back = DiskWorker(may_wait=False), threading.Event()
    recording = Recording(node_config(state_dir=str(tmp_path), recording={"quota_mb": 99}), disk, clock)
    disk.submit(is_back.wait)
    for at_s in range(10):
        recording.push(Excerpt(at_s, RATE, [audio(("tanker", 1))]), Stamp(NOON + timedelta(seconds=at_s), True))
    assert "too slow" in recording.problem
    is_back.set()
    disk.submit(recording.end_file)
    eventually(lambda: (tmp_path / "recording").exists() and any(recording.files.between(0, 2e9, 0)))


@given(st.lists(st.integers(1, 40), min_size=1), st.integers(0, 300), st.integers(1, 50))
def test_an_excerpt_is_the_nearest_stretch_of_what_is_held(lengths, centre, length):
    latest = LatestAudio(50)
    latest.restart(100.0, 1)
    for block in np.split(np.arange(sum(lengths), dtype=np.float32), np.cumsum(lengths[:-1], dtype=int)):
        latest.push(block)
    excerpt = latest.around(100 + centre, length)
    start = max(latest.start_s - 100, min(centre - length // 2, sum(lengths) - length))
    assert latest.end_s - latest.start_s >= min(50, sum(lengths))
    assert excerpt.offset_s == 100 + start
    assert np.concatenate(excerpt.blocks).tolist() == list(range(int(start), int(start) + min(length, sum(lengths))))


def test_a_fetch_crosses_files_stops_at_a_hole_and_says_what_is_held(record):
    record(0, 20)
    files = record(30, 5).files
    fetched = fetch.cut(files, NOON.timestamp() + 5, 60)
    expected = np.concatenate([audio(("tanker", 1), seed=at_s) for at_s in range(5, 20)])
    error = soundfile.read(io.BytesIO(fetched.flac))[0] - expected
    assert (fetched.start, error.std() < 0.1 * 0.01) == (NOON + timedelta(seconds=5), True)
    assert len(fetched.flac) < len(expected)
    held = "2027-03-01T12:00:00Z to 2027-03-01T12:00:20Z; 2027-03-01T12:00:30Z to 2027-03-01T12:00:35Z"
    with pytest.raises(UatrError, match=held):
        fetch.cut(files, NOON.timestamp() + 25, 60)


def test_audio_is_fetched_by_the_command_line_and_by_any_client(make_node, broker, shore, tmp_path, tones):
    sea = wav(tmp_path / "sea.wav", ("background", 9), ("cargo", 12), ("background", 900), rate=48_000)
    settings = {"mqtt": {"url": broker.url}, "commands": True, "link": {"bytes_per_day": 1_200_000, "send": ["window"]}}
    node = make_node(audio={"file": sea, "speed": 20}, recording={"quota_mb": 150}, **settings).start()
    at = datetime.fromisoformat(first(shore, "window", label="cargo")["time"])
    eventually(lambda: len(files_of(node.state)) > 1)

    def fetched(at, seconds, **options):
        asked = "--node", "buoy", "--at", at.isoformat(), "--seconds", seconds, "--broker", broker.url
        return uatr("fetch", *asked, "--out", tmp_path / "out.wav", **options)

    fetched(at, 12)
    windows = classify(tmp_path / "out.wav", "--model", tones)
    assert [window["label"] for window in windows] == ["cargo"] * 4
    assert datetime.fromisoformat(windows[0]["time"]) == at
    assert "It holds 20" in fetched(at - timedelta(days=1), 12, fails=True).stderr
    assert "have room for" in fetched(at, 100, fails=True).stderr

    command = {"type": "command", "id": "7", "action": "fetch", "expires": "2999-01-01T00:00:00Z"}
    shore.publish("uatr/buoy/command", command | {"at": at.isoformat(), "seconds": 1})
    part = first(shore, "clip", command="7", parts=1)
    assert soundfile.info(io.BytesIO(base64.b64decode(part["data"]))).frames == RATE


def test_a_node_on_a_stalled_pipe_says_so_and_stops_when_told(make_node, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    node = make_node(audio={"file": pipe}).start("import edge_uatr.node.capture.replay as r; r.PIPE_STALL_S = 1")
    first(node, "health", lambda health: "no_audio" in health["alarms"])
    with pipe.open("wb") as writer:
        writer.write(wav(tmp_path / "a.wav", ("tanker", 60)).read_bytes()[: 2 * 4 * RATE])
        writer.flush()
        assert first(node, "window")["offset_s"] > 0.5
        first(node, "health", lambda health: health["audio"]["gaps"] and "no_audio" in health["alarms"])
        node.stop()


def test_a_reload_names_the_keys_that_need_a_restart_and_none_of_their_values(make_node, tmp_path):
    node = make_node(audio={"file": wav(tmp_path / "a.wav", ("background", 300))}).start()
    first(node, "health")
    node.settings |= {"hydrophone": {"full_scale_db": 171}, "mqtt": {"url": "mqtt://u:secret@127.0.0.1"}}
    node.write_config()
    node.process.send_signal(signal.SIGHUP)
    eventually(lambda: "need a restart: mqtt, hydrophone.full_scale_db." in node.log)
    assert "secret" not in node.log

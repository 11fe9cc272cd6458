"""The real daemon on a real PortAudio device, in real time."""

import os
import signal
from collections import Counter
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import soundfile
from support.clock import node_config
from support.processes import ROOT, classify, eventually, first, uatr
from support.signals import audio, wav

from edge_uatr.model import modelfile
from edge_uatr.node.capture import kernel_cards, recorder, sound_card
from edge_uatr.node.capture.audio_stream import AudioStream
from edge_uatr.node.capture.source import AudioGapError, Block
from edge_uatr.node.config import Audio


def hears(node, label, after_s=-1):
    return first(node, "window", lambda w: w["offset_s"] > after_s, label=label)


def test_a_real_ship_played_into_a_sound_card_reaches_the_broker(data, card, make_node, broker, shore):
    path = data / "sea/deepship/Tanker/10.wav"
    card.plug_in(rate=32_000)
    node = make_node(model="shufflefac", audio={"device": card.NAME}, mqtt={"url": broker.url}).start(env=card.env)
    first(shore, "window", fault="dead")
    card.play(path).wait()
    eventually(lambda: shore.of("window")[-1]["label"] == "fault")
    node.stop()
    live = Counter(w["label"] for w in shore.of("window") if w["label"] != "fault")
    # The node's windows begin wherever playing did, so they are not the file's own.
    from_file = Counter(w["label"] for w in classify(path, "--overlap", 0.9))
    assert live.keys() <= from_file.keys() == {"tanker", "vessel"}
    assert live.total() >= 7


def test_a_card_that_is_late_unplugged_and_back_is_heard_each_time(card, make_node, tmp_path):
    node = make_node(audio={"device": card.NAME}).start(env=card.env)
    assert "no input device matches" in first(node, "health", lambda h: h["alarms"])["alarms"]["no_audio"]

    card.plug_in().play(wav(tmp_path / "a.wav", ("tanker", 100), rate=48_000))
    before = hears(node, "tanker")
    assert before["offset_s"] > 0
    card.unplug()
    first(node, "health", lambda h: "no_audio" in h["alarms"] and h["audio"]["gaps"])

    card.plug_in(rate=22_050).play(wav(tmp_path / "b.wav", ("cargo", 100), rate=22_050))
    after = hears(node, "cargo")
    health = first(node, "health", lambda h: h["seq"] > after["seq"])
    assert "no_audio" not in health["alarms"]
    assert health["audio"]["lost_s"] > before["offset_s"]
    windows = [w for w in node.of("window") if w["seq"] < health["seq"]]
    assert sum(health["audio"][key] for key in ("heard_s", "fault_s", "lost_s")) == pytest.approx(
        windows[-1]["offset_s"] + 3, abs=0.3
    )
    node.stop()


@pytest.mark.parametrize("frozen", ["card", "recorder"])
def test_no_window_spans_a_freeze(card, make_node, tmp_path, frozen):
    card.plug_in().play(wav(tmp_path / "a.wav", ("tanker", 120), rate=48_000))
    node = make_node(audio={"device": card.NAME}).start(env=card.env)
    hears(node, "tanker")
    victim = card.server if frozen == "card" else psutil.Process(node.process.pid).children()[0]
    victim.send_signal(signal.SIGSTOP)
    health = first(node, "health", lambda h: h["audio"]["gaps"])
    if frozen == "card":
        victim.send_signal(signal.SIGCONT)
    after = first(node, "window", lambda w: w["seq"] > health["seq"], label="tanker")
    windows = node.stop().of("window")
    before = [w for w in windows if w["seq"] < health["seq"]][-1]
    assert after["offset_s"] > before["offset_s"] + 3
    assert node.of("health")[-1]["audio"]["lost_s"] > 0


def test_offsets_and_times_run_on_through_a_hole(tones, clock, monkeypatch):
    def blocks():
        for start_s in (1000, 1030.25):
            yield from (Block(audio(("cargo", 1), seed=s), 16_000, start_s + s) for s in range(1, 8))
            yield AudioGapError("frozen.")

    def read(_, script=blocks()):  # noqa: B008
        if isinstance(block := next(script), Exception):
            raise block
        return block

    monkeypatch.setattr(sound_card.SoundCard, "read", read)
    stream = AudioStream(sound_card.SoundCard(node_config().audio), 0, modelfile.load(tones), clock)
    heard = [
        (t.window.offset_s, stream.stamp_at(t.window.offset_s)) for _ in range(16) for t in stream.listen().windows
    ]
    assert [offset_s for offset_s, _ in heard] == [0, 3, 30.25, 33.25]
    assert [stamp for _, stamp in heard] == [clock.stamp(1000 + offset_s) for offset_s, _ in heard]


def test_the_node_stops_while_its_card_is_frozen(card, make_node):
    node = make_node(audio={"device": card.plug_in().NAME}).start(env=card.env)
    first(node, "window")
    (child,) = psutil.Process(node.process.pid).children()
    card.server.send_signal(signal.SIGSTOP)
    assert node.stop().of("status")[-1]["state"] == "stopped"
    assert not child.is_running()


@pytest.mark.parametrize(("channel", "label"), [(1, "cargo"), (2, "tanker")])
def test_either_channel_of_a_24_bit_stereo_card_is_heard(card, make_node, tmp_path, channel, label):
    stereo = np.c_[audio(("cargo", 60), rate=48_000), audio(("tanker", 60), rate=48_000)]
    soundfile.write(tmp_path / "two.wav", stereo, 48_000)
    card.plug_in(channels=2, sample_format="s24le").play(tmp_path / "two.wav")
    node = make_node(audio={"device": "HYD", "channel": channel}).start(env=card.env)
    assert hears(node, label)["confidence"] > 0.99


def test_a_card_that_declines_the_rate_is_heard_at_its_own(card, make_node):
    node = make_node(audio={"device": card.plug_in().NAME, "sample_rate": 768_000}).start(env=card.env)
    assert first(node, "health", lambda h: h["audio"]["fault_s"])["audio"]["sample_rate"] in (44_100, 48_000)


def test_a_passage_outlasts_a_card_that_returns_at_another_rate(make_node):
    """A sound server gives any rate that is asked for, so here the card itself is played."""
    card = f"""
import sys; sys.path.append({str(ROOT / "tests")!r})
from support.signals import audio
from edge_uatr.node.capture import sound_card, source
def blocks():
    for start_s, rate in ((0, 48_000), (40, 22_050), (80, 8000)):
        yield from (source.Block(audio(("cargo", 1), rate=rate, seed=s), rate, start_s + s) for s in range(1, 32))
        yield source.AudioGapError("unplugged.")
    yield EOFError()
def read(_, script=blocks()):
    if isinstance(block := next(script), Exception):
        raise block
    return block
sound_card.SoundCard.read = read
"""
    node = make_node(audio={"device": "any"}).start(card).wait()
    assert [w["offset_s"] for w in node.of("window")] == [*range(0, 30, 3), *range(40, 70, 3)]
    end = node.of("passage")[-1]
    assert (end["duration_s"], list(end["levels"]["bands"])[-1]) == (70, "8000")
    assert "audio at 8000 Hz lacks" in node.log


@pytest.mark.parametrize("ppm", [-200, 200])
def test_a_cards_drift_does_not_build_up(ppm):
    card, opened = sound_card.SoundCard(Audio(device="any")), sound_card._Opened([], None, "any", 1, 1)
    jitter = np.random.default_rng(0).exponential(0.02, 50_000)
    for index, late_s in enumerate(jitter):
        true_s = index * recorder.BLOCK_S * (1 + ppm / 1e6)
        card._buffer = bytearray(recorder.HEADER.pack(true_s + late_s, False) + bytes(4))
        assert card._block(opened).end_s == pytest.approx(true_s, abs=0.1)


def test_a_card_whose_only_format_portaudio_lacks_is_heard(card, make_node, tmp_path):
    """ALSA can offer mu-law alone without hardware. PortAudio knows that no better than S24_LE."""
    (tmp_path / "a.raw").write_bytes((32_767 * audio(("tanker", 30), rate=48_000)).astype("<i2").repeat(2).tobytes())
    source = f'type file; slave.pcm null; file "/dev/null"; infile "{tmp_path}/a.raw"'
    (card.folder / ".asoundrc").write_text(f"pcm.odd {{ type mulaw; slave {{ pcm {{ {source} }}; format S16_LE }} }}")
    node = make_node(audio={"device": "odd"}).start(env=card.env)
    assert hears(node, "tanker")
    assert 'Hearing "odd"' in node.log


def test_a_card_that_takes_only_even_channel_counts_is_opened(monkeypatch):
    import sounddevice

    def stream(rate, block, index, channels, *_):
        if channels % 2:
            raise sounddevice.PortAudioError("Invalid number of channels")
        return channels

    monkeypatch.setattr(sounddevice, "RawInputStream", stream)
    assert recorder.open_stream({"index": 0, "max_input_channels": 8, "default_samplerate": 48_000}, 3, 48_000) == 4


def test_a_busy_card_is_called_busy(tmp_path, monkeypatch):
    """The files are written from the kernel's documented forms."""
    (tmp_path / "card2/pcm0c/sub0").mkdir(parents=True)
    (tmp_path / "cards").write_text(" 2 [U192k          ]: USB-Audio - UMC202HD 192k\n   BEHRINGER at usb-1\n")
    (tmp_path / "card2/pcm0c/info").write_text("card: 2\ndevice: 0\nid: USB Audio\nname: USB Audio\n")
    (tmp_path / "card2/pcm0c/sub0/status").write_text("state: RUNNING\nowner_pid   : 812\n")
    monkeypatch.setattr(kernel_cards, "ASOUND", tmp_path)
    assert '"UMC202HD 192k: USB Audio (hw:2,0)" is busy: process 812' in kernel_cards.why_unavailable("umc202")
    assert kernel_cards.why_unavailable("scarlett") is None


def test_the_block_before_an_overrun_flag_is_not_used():
    card, (reading, writing) = sound_card.SoundCard(Audio(device="any")), os.pipe()
    card._child = SimpleNamespace(stdout=os.fdopen(reading, "rb", 0), kill=lambda: None, wait=lambda _: None)
    os.write(writing, b'{"inputs": [], "name": "any", "sample_rate": 1, "channels": 1}\n')
    for index in range(3):
        os.write(writing, recorder.HEADER.pack(index, index == 2) + np.float32(index).tobytes())
    assert [block and block.samples.tolist() for block in (card.read(), card.read(), card.read())] == [None, None, [0]]
    with pytest.raises(AudioGapError, match="overran"):
        card.read()


def test_check_knows_what_the_service_may_write(make_node, tmp_path, monkeypatch):
    node = make_node(model="shufflefac", audio={"device": "none"}, state_dir="/opt/usb/state")
    shown = f"ExecStart={{ argv[]=edge-uatr run --config {node.write_config()} ; }}\nUser=root\nReadWritePaths=-/mnt"
    (tool := tmp_path / "systemctl").write_text(f"#!/bin/sh\necho '{shown}'")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert (
        "FAIL  unit    the service may write only below /mnt"
        in uatr("check", "--config", node.config, fails=True).stdout
    )


def test_a_name_that_fits_two_cards_is_not_guessed():
    inputs = [{"name": "USB Audio (hw:2,0)"}, {"name": "USB Audio (hw:3,0)"}, {"name": "usb"}]
    assert recorder.choose(inputs, "USB") == inputs[2]
    with pytest.raises(LookupError, match="several"):
        recorder.choose(inputs, "USB Audio")


def test_check_passes_a_sound_node_and_lists_the_inputs(card, make_node, mosquitto, tmp_path, monkeypatch):
    card.plug_in().play(wav(tmp_path / "a.wav", ("tanker", 100), rate=48_000))
    node = make_node(audio={"device": card.NAME}, mqtt=mosquitto.as_deployed().start().login("buoy"))
    for name, value in card.env.items():
        monkeypatch.setenv(name, value)
    report = uatr("check", "--config", node.write_config()).stdout
    assert [
        words
        for words in ("inputs are", '"hydro"', "dBFS", "no mains hum", "hears: tanker", "MQTT 5")
        if words not in report
    ] == []
    node.settings |= {"node": "other", "audio": {"device": "UMC202"}}
    report = uatr("check", "--config", node.write_config(), fails=True).stdout
    assert [words for words in ('no input device matches "UMC202"', "Check its ACL") if words not in report] == []


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: 0 * x, "all zeros"),
        (lambda x: (90 * x).clip(-1, 1), "it is clipping"),
        (lambda x: x / 1000, "converter's own noise"),
        (lambda x: x + 0.05 * np.sign(np.sin(np.arange(len(x)) * 2 * np.pi * 50 / 16_000)), "50 Hz mains hum"),
    ],
)
def test_check_fails_a_bad_signal(make_node, tmp_path, spoil, words):
    soundfile.write(tmp_path / "bad.wav", spoil(audio(("background", 6))), 16_000, "FLOAT")
    assert (
        words
        in uatr("check", "--config", make_node(audio={"file": tmp_path / "bad.wav"}).write_config(), fails=True).stdout
    )

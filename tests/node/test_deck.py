"""The test on deck: the tap, the channels, the mixer, the pistonphone and the warnings."""

import os
import pty
import subprocess

import numpy as np
import pytest
import soundfile
from support.processes import command, uatr
from support.signals import RATE, audio, wav

from edge_uatr.common.errors import UatrError
from edge_uatr.core.levels import Scale
from edge_uatr.core.messages import Hydrophone
from edge_uatr.node.deck import mixer, tone

SECONDS = np.arange(6 * RATE) / RATE
MIXER = """numid=8,iface=MIXER,name='Mic Capture Volume'
  ; type=INTEGER,access=rw---R--,values=1,min=0,max=35,step=0
  : values=20
  | dBminmax-min=-12.00dB,max=23.00dB
numid=9,iface=MIXER,name='Auto Gain Control'
  ; type=BOOLEAN,access=rw------,values=1
  : values={}
numid=12,iface=MIXER,name='ALC Function'
  ; type=ENUMERATED,access=rw------,values=1,items=2
  ; Item #0 'Off'
  ; Item #1 'Stereo'
  : values={}
numid=13,iface=MIXER,name='ALC Target'
  ; type=INTEGER,access=rw------,values=1,min=0,max=15,step=0
  : values=11
"""


@pytest.mark.parametrize(
    ("tapped_channel", "words"),
    [(0, "heard, "), (1, "the tap came on channel 2. Set audio.channel to 2"), (None, "no tap was heard")],
)
def test_a_terminal_is_asked_for_a_tap(card, make_node, tmp_path, tapped_channel, words):
    hiss = np.random.default_rng(0).normal(0, 3e-4, (60 * 48_000, 2))
    if tapped_channel is not None:
        hiss[:, tapped_channel] += 0.3 * (np.arange(len(hiss)) % 48_000 < 20)
    soundfile.write(tmp_path / "deck.wav", hiss, 48_000, "FLOAT")
    card.plug_in(channels=2).play(tmp_path / "deck.wav")
    shorter = "import edge_uatr.node.deck.listening as l; l.LISTEN_S = l.TAP_WITHIN_S = 3"
    arguments = command("check", "--config", make_node(audio={"device": card.NAME}).write_config(), prelude=shorter)
    screen, terminal = pty.openpty()
    done = subprocess.run(arguments, stdout=terminal, env=os.environ | card.env, timeout=200)
    report = os.read(screen, 65_536).decode()
    assert (words in report, done.returncode) == (True, int(tapped_channel != 0)), report


def test_a_hydrophone_on_the_other_channel_fails(make_node, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.c_[audio(("background", 6)) / 30, audio(("tanker", 6))], RATE, "FLOAT")
    config = make_node(audio={"file": tmp_path / "a.wav"}).write_config()
    assert "FAIL  signal  channel 2 is far louder" in uatr("check", "--config", config, fails=True).stdout


@pytest.mark.parametrize(
    ("values", "remedies"), [(("off", 0), []), (("on", 0), ["numid=9 off"]), (("off", 1), ["numid=12 0"])]
)
def test_automatic_gain_control_fails(tmp_path, monkeypatch, values, remedies):
    """The listing is written in amixer's own form, because a test has no card with a mixer."""
    (tool := tmp_path / "amixer").write_text(f'#!/bin/sh\n[ "$*" = "-c 2 contents" ] && echo "{MIXER.format(*values)}"')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    results = list(mixer.check_mixer("USB PnP Sound Device: Audio (hw:2,0)"))
    assert [text.split("cset ")[1].split(" &&")[0] for verdict, text in results if verdict == "FAIL"] == remedies
    assert bool(remedies) != (results[0][0] == "ok")


def test_a_pistonphone_gives_the_calibration(make_node, tmp_path):
    soundfile.write(tmp_path / "tone.wav", 0.1 * np.sin(2 * np.pi * 250 * SECONDS), RATE)
    config = make_node(audio={"file": tmp_path / "tone.wav"}).write_config()
    assert "`full_scale_db: 173.0`" in uatr("check", "--config", config, "--tone-db", 150).stdout
    assert Scale(173.0)(np.array([0.1**2 / 2])) == [150.0]


def test_a_tone_is_corrected_for_the_response_and_must_be_clear_and_steady():
    pure, hydrophone = 0.1 * np.sin(2 * np.pi * 251.2 * SECONDS), Hydrophone(response_db={250: -2, 1000: 0})
    rumble = 0.3 * np.sin(2 * np.pi * 7 * SECONDS)
    assert "full_scale_db is 171.0" in next(tone.check_tone(pure + rumble, RATE, 150, hydrophone))[1]
    with pytest.raises(UatrError, match="no clear tone"):
        tone.measure(np.sign(np.sin(2 * np.pi * 50 * SECONDS)), RATE)
    with pytest.raises(UatrError, match="wanders"):
        tone.measure(pure * (1 - SECONDS / 30), RATE)


def test_what_is_missing_from_the_config_is_a_warning(make_node, broker, tmp_path):
    node = make_node(audio={"file": wav(tmp_path / "a.wav", ("background", 6))}, mqtt={"url": broker.url})
    node.settings |= {"clips": {"quota_mb": 9, "send_mb_per_day": 5}, "link": {"bytes_per_day": 166_000}}
    wanted = "no position", "no calibration", "clips will never be sent"
    report = uatr("check", "--config", node.write_config()).stdout
    assert [words for words in wanted if words not in report] == []
    node.settings |= {"link": {}, "position": {"latitude": 1, "longitude": 2}, "hydrophone": {"full_scale_db": 170}}
    assert "warn  config" not in uatr("check", "--config", node.write_config()).stdout

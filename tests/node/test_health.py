"""A deaf buoy must not look healthy, and a healthy one must not cry wolf."""

import json

import numpy as np
import pytest
import scipy.signal
import soundfile
from support.processes import uatr
from support.signals import RATE, audio

from edge_uatr.node.health import board
from edge_uatr.node.health.signal_monitor import SignalMonitor


def sea(minutes, seed=0):
    """Red noise that rises and falls by a few decibels from minute to minute."""
    noise = scipy.signal.lfilter([0.2], [1, -0.95], audio(("background", 60 * minutes), seed=seed))
    return noise * np.repeat(10 ** (np.random.default_rng(seed).uniform(-3, 3, minutes) / 20), 60 * RATE)


def hum(minutes):
    phase = 2 * np.pi * 60 * np.arange(60 * minutes * RATE) / RATE
    return 0.02 * (np.sin(phase) + np.sin(3 * phase))


AFTER_SIX_MINUTES = {
    "level_drop": lambda: sea(4, 1) / 100,
    "spectrum_change": lambda: audio(("background", 480)),
    "hum": lambda: sea(4, 1) + hum(4),
    "clipping": lambda: (300 * sea(6, 1)).clip(-1, 1),
    "bad_signal": lambda: np.zeros(30 * RATE),
    None: lambda: np.r_[sea(4, 1) + 10 * audio(("tanker", 240)), sea(6, 2) / 2],
}


@pytest.mark.parametrize("alarm", AFTER_SIX_MINUTES)
def test_each_kind_of_deafness_raises_its_alarm(make_node, tmp_path, alarm):
    samples = np.r_[sea(6), AFTER_SIX_MINUTES[alarm]()]
    soundfile.write(tmp_path / "sea.wav", samples, RATE, "FLOAT")
    health = make_node(audio={"file": tmp_path / "sea.wav", "speed": 0}).start().wait().of("health")[-1]
    assert list(health["alarms"]) == [alarm] * bool(alarm)
    assert health["audio"]["heard_s"] + health["audio"]["fault_s"] == len(samples) / RATE
    assert bool(health["audio"]["fault_s"]) == (alarm in ("level_drop", "spectrum_change", "bad_signal"))


def test_a_dead_preamplifier_is_noticed_after_a_restart_and_never_becomes_normal(classifier, tmp_path):
    def hear(samples, times=1, setup="as built"):
        hearing, windows = (
            SignalMonitor(tmp_path / "hearing.json", setup),
            classifier.pipeline(RATE, metered=True).push(np.float32(samples)),
        )
        for window in windows * times:
            hearing.push(window)
        return hearing.is_deaf

    hiss = audio(("background", 120)) / 100
    assert not hear(sea(6))
    assert hear(hiss, times=200)
    assert not hear(sea(2, 3))
    assert not hear(hiss, times=5, setup="another hydrophone")


def test_health_gives_percentiles_of_calibrated_levels(make_node, tmp_path):
    soundfile.write(tmp_path / "sea.wav", np.r_[audio(("background", 6)), 10 * audio(("background", 3))], RATE, "FLOAT")
    node = make_node(
        audio={"file": tmp_path / "sea.wav", "speed": 0}, hydrophone={"full_scale_db": 170}, health_every_s=999
    )
    levels = node.start().wait().of("health")[-1]["levels"]
    assert (levels["unit"], levels["broadband"]) == ("dB re 1 uPa", pytest.approx([130, 130, 150], abs=0.3))
    assert {"63", "125"} < levels["bands"].keys()


def test_power_and_throttling_are_read_from_a_pi_or_a_sensor(tmp_path, monkeypatch):
    """The firmware's answers are written from its documented form: we have no Pi."""
    rails = " 3V3_SYS_A current(1)=0.1A\n VDD_CORE_A current(7)=2.0A\n"
    rails += " 3V3_SYS_V volt(9)=3.3V\n VDD_CORE_V volt(15)=0.75V\n EXT5V_V volt(24)=5.1V"
    (tool := tmp_path / "vcgencmd").write_text(
        f'#!/bin/sh\n[ $1 = get_throttled ] && echo throttled=0x50005 || echo "{rails}"'
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(board, "HWMON", tmp_path)
    monkeypatch.setattr(board, "FIRMWARE_TIMEOUT_S", 60)
    assert (board.power_w(), board.throttled()) == (1.83, 0x50005)
    (tmp_path / "hwmon3").mkdir()
    (tmp_path / "hwmon3/power1_input").write_text("3250000\n")
    assert board.power_w() == 3.25


def test_bench_reports_latency_and_the_papers_estimate(tones):
    (result,) = json.loads(uatr("bench", "--model", tones, "--seconds", 6, "--json").stdout)["models"]
    assert result["warm"]["windows"] == 200
    assert result["energy_uwh"] == pytest.approx(2.5 * result["paced"]["median_ms"], abs=0.01)

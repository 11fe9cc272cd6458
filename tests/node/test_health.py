"""A deaf buoy must not look healthy, and a healthy one must not cry wolf."""

import json

import numpy as np
import pytest
import scipy.signal
import soundfile
from support import ambient
from support.clock import node_config
from support.processes import uatr
from support.signals import RATE, audio

from edge_uatr.node.health import board
from edge_uatr.node.health.board_monitor import BoardMonitor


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
    "dropouts": lambda: sea(3, 1) * (np.arange(180 * RATE) / RATE % 6 // 0.1 // 3 != 1),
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


def test_a_dead_preamplifier_is_noticed_after_a_restart_and_never_becomes_normal(make_node, tmp_path):
    node = make_node(audio={"file": tmp_path / "sea.wav", "speed": 0})

    def is_deaf_to(samples):
        soundfile.write(tmp_path / "sea.wav", samples, RATE, "FLOAT")
        return "level_drop" in node.start().wait().of("health")[-1]["alarms"]

    hiss = audio(("background", 600)) / 100
    assert [is_deaf_to(samples) for samples in (sea(6), hiss, hiss, sea(2, 3))] == [False, True, True, False]
    node.settings["hydrophone"] = {"name": "another"}
    assert not is_deaf_to(hiss)


@pytest.mark.parametrize("seed", range(4))
def test_wind_rain_shrimp_and_choruses_are_not_deafness(seed):
    powers, has_ship = ambient.healthy_sea(rng := np.random.default_rng(seed), 3)
    assert ambient.faulty_minutes(rng, powers + ambient.hiss(rng, -30), has_ship).mean() < 0.001


@pytest.mark.parametrize("healthy_days", [0.1, 1])
@pytest.mark.parametrize(("fault", "within_minutes"), [("cut cable", 30), ("dead preamplifier", 30), ("fade", 1440)])
def test_each_failure_is_caught_and_stays_caught(fault, within_minutes, healthy_days):
    assert ambient.after_a_fault(np.random.default_rng(1), fault, healthy_days)[within_minutes:].all()


def test_real_recordings_raise_no_alarm(data, make_node, tmp_path):
    samples = np.concatenate([soundfile.read(path)[0] for path in sorted(data.glob("recorders/674*.flac"))])
    soundfile.write(tmp_path / "sea.wav", samples, 8000, "FLOAT")
    node = make_node(model="shufflefac", audio={"file": tmp_path / "sea.wav", "speed": 0}).start().wait()
    assert (node.of("health")[-1]["alarms"], node.of("health")[-1]["audio"]["fault_s"]) == ({}, 0)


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
    assert (board.rails_w(), board.throttled()) == (1.83, 0x50005)


def sysfs(folder, **values):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in values.items():
        (folder / name).write_text(f"{value}\n")


@pytest.fixture
def look(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(board, "HWMON", tmp_path / "hwmon")
    monkeypatch.setattr(board, "POWER_SUPPLY", tmp_path / "power_supply")
    sysfs(tmp_path / "hwmon/hwmon1", name="rp1_adc", in1_input=1400)
    sysfs(tmp_path / "hwmon/hwmon3", name="ina226", in0_input=3, in1_input=12_600, power1_input=3_250_000)
    monitor = BoardMonitor(node_config(state_dir=str(tmp_path), battery={"alarm_below_v": 11.5}), clock)

    def look(seconds=30):
        for _ in range(seconds // 10):
            clock.now_s += 10
            monitor.look_if_due()
        return monitor

    return look


def test_the_supply_is_read_summed_over_a_day_and_watched(tmp_path, look, monkeypatch):
    monkeypatch.setattr(board, "temperature_c", lambda: None)
    assert (look(30 * 3600).supply, look().alarms) == ((12.6, 3.25, None), {})
    assert look().used_wh == pytest.approx(24 * 3.25, rel=0.01)
    sysfs(
        tmp_path / "power_supply/BAT0",
        type="Battery",
        voltage_now=11_400_000,
        capacity=14,
        status="Charging",
        current_now=10**7,
    )
    assert look(10).alarms == {}
    assert (look(10).supply, list(look().alarms)) == ((11.4, 3.25, 14), ["battery"])


def test_a_charger_and_a_mouse_are_not_the_supply_and_charging_is_no_use(tmp_path, look):
    sysfs(tmp_path / "power_supply/ltc4162-l", type="Mains", voltage_now=0, status="Not charging")
    sysfs(tmp_path / "hwmon/hwmon0", name="ltc4162_l", in0_input=0, curr1_input=900)
    sysfs(tmp_path / "power_supply/hidpp_battery_0", type="Battery", scope="Device", voltage_now=3_900_000, capacity=5)
    assert (look().supply, "battery" in look().alarms) == ((12.6, 3.25, None), False)
    used_wh = look().used_wh
    sysfs(tmp_path / "hwmon/hwmon3", curr1_input=-2000, power1_input=25_200_000)
    assert (look(600).supply.watts, look().used_wh) == (None, used_wh)


def test_heat_and_a_brief_under_voltage_are_alarms_at_once(look, monkeypatch):
    monkeypatch.setattr(board, "temperature_c", lambda: 85)
    assert list(look(10).alarms) == ["hot"]
    monkeypatch.setattr(board, "throttled", lambda: 1 << 16)
    assert "voltage" in look().alarms["throttled"]


def test_bench_reports_latency_and_the_papers_estimate(tones):
    (result,) = json.loads(uatr("bench", "--model", tones, "--seconds", 6, "--json").stdout)["models"]
    assert result["warm"]["windows"] == 200
    assert result["energy_uwh"] == pytest.approx(2.5 * result["paced"]["median_ms"], abs=0.01)

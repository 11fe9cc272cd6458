"""What the board can say of itself: heat, throttling and measured power. Each is None where it cannot."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

HWMON = Path("/sys/class/hwmon")
FIRMWARE_TIMEOUT_S = 0.5


def temperature_c() -> float | None:
    readings = [sensor.current for sensors in psutil.sensors_temperatures().values() for sensor in sensors]
    return round(max(readings), 1) if readings else None


def throttled() -> int | None:
    """The firmware's bits: the low four are under-voltage, capping, throttling and heat, right now."""
    found = re.search(r"throttled=(0x[0-9a-f]+)", _firmware("get_throttled"))
    return int(found[1], 16) if found else None


def power_w() -> float | None:
    """From a sensor in the supply, if there is one. Else the sum of the Pi 5's rails, which leaves out USB."""
    for sensor in sorted(HWMON.glob("*/power1_input")):
        with suppress(OSError, ValueError):
            return round(abs(int(sensor.read_text())) / 1e6, 3)
    readings = {
        (rail, kind): float(value)
        for rail, kind, value in re.findall(r"(\w+)_([AV]) \w+\(\d+\)=([\d.]+)", _firmware("pmic_read_adc"))
    }
    watts = [amps * readings.get((rail, "V"), 0) for (rail, kind), amps in readings.items() if kind == "A"]
    return round(sum(watts), 3) if watts else None


def _firmware(question: str) -> str:
    if program := shutil.which("vcgencmd"):
        with suppress(OSError, subprocess.TimeoutExpired):
            return subprocess.run(
                [program, question], capture_output=True, text=True, timeout=FIRMWARE_TIMEOUT_S
            ).stdout
    return ""

"""What the board can say of itself: heat, throttling and its supply. Each is None where it cannot."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HWMON, POWER_SUPPLY = Path("/sys/class/hwmon"), Path("/sys/class/power_supply")
FIRMWARE_TIMEOUT_S = 0.5


class Supply(NamedTuple):
    """What a sensor in the supply, or a battery's driver, reads."""

    volts: float | None
    watts: float | None
    charge_percent: float | None


def temperature_c() -> float | None:
    readings = [sensor.current for sensors in psutil.sensors_temperatures().values() for sensor in sensors]
    return round(max(readings), 1) if readings else None


def throttled() -> int | None:
    """The firmware's bits: the low four are under-voltage, capping, throttling and heat. From bit 16 they stay set."""
    found = re.search(r"throttled=(0x[0-9a-f]+)", _firmware("get_throttled"))
    return int(found[1], 16) if found else None


def supply() -> Supply:
    """The units are those of the kernel's hwmon and power_supply classes."""
    found = [
        Supply(_read(battery / "voltage_now", 1e6), _watts_of(battery), _read(battery / "capacity", 1))
        for battery in sorted(path.parent for path in POWER_SUPPLY.glob("*/voltage_now"))
    ]
    # Only a sensor that measures a current too is in the supply. Its channel 0 is the shunt.
    for sensor in sorted({path.parent for name in ("power1", "curr1") for path in HWMON.glob(f"*/{name}_input")}):
        volts, amps = _read(sensor / "in1_input", 1e3), _read(sensor / "curr1_input", 1e3)
        found.append(Supply(volts, _read(sensor / "power1_input", 1e6) or (volts and amps and volts * amps), None))
    return Supply(*(next((each[i] for each in found if each[i] is not None), None) for i in range(len(Supply._fields))))


def _watts_of(battery: Path) -> float | None:
    """While it charges, its current is not the board's."""
    with suppress(OSError):
        if (battery / "status").read_text().strip() != "Discharging":
            return None
    volts, amps = _read(battery / "voltage_now", 1e6), _read(battery / "current_now", 1e6)
    return _read(battery / "power_now", 1e6) or (volts and amps and volts * amps)


def _read(path: Path, per_unit: float) -> float | None:
    try:
        return abs(int(path.read_text())) / per_unit
    except OSError, ValueError:
        return None


def rails_w() -> float | None:
    """The sum of the Pi 5's rails, which leaves out USB."""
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

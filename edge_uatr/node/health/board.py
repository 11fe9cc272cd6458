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
    """Each reading comes from a battery's driver if that has it, and otherwise from a sensor in the supply."""
    batteries = [path.parent for path in sorted(POWER_SUPPLY.glob("*/type")) if _powers_the_board(path.parent)]
    # A sensor such as an INA226 gives the bus's voltage as channel 1, and a current or a power with it.
    # A charger's driver has only channel 0, which is its input. The Pi's own converter measures no current.
    sensors = [
        path.parent
        for path in sorted(HWMON.glob("*/in1_input"))
        if any(path.with_name(name).exists() for name in ("curr1_input", "power1_input"))
    ]
    found = [*map(_of_battery, batteries), *map(_of_sensor, sensors)]
    return Supply(*(next((each[i] for each in found if each[i] is not None), None) for i in range(len(Supply._fields))))


def _powers_the_board(power_supply: Path) -> bool:
    """A charger's type is Mains or USB, and the battery of a wireless mouse has the scope Device."""
    is_absent = _text(power_supply / "present") == "0"
    return (
        _text(power_supply / "type") in ("Battery", "UPS")
        and _text(power_supply / "scope") != "Device"
        and not is_absent
    )


def _of_battery(battery: Path) -> Supply:
    """The kernel gives millionths. Drivers disagree on the current's sign, so the status says which way it flows."""
    volts, amps = _number(battery / "voltage_now", 1e6), _number(battery / "current_now", 1e6)
    watts = _number(battery / "power_now", 1e6) or (volts and amps and volts * amps)
    is_discharging = _text(battery / "status") == "Discharging"
    return Supply(volts, abs(watts) if is_discharging and watts is not None else None, _number(battery / "capacity", 1))


def _of_sensor(sensor: Path) -> Supply:
    """An INA226's power has no sign. A negative current flows into the battery, and is not the board's use."""
    volts, amps = _number(sensor / "in1_input", 1e3), _number(sensor / "curr1_input", 1e3)
    watts = _number(sensor / "power1_input", 1e6) or (volts and amps and volts * amps)
    return Supply(volts, None if (amps or 0) < 0 or (watts or 0) < 0 else watts, None)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _number(path: Path, per_unit: float) -> float | None:
    """Return None for a reading that is absent. Only a current or a power may be negative."""
    try:
        value = int(_text(path)) / per_unit
    except ValueError:
        return None
    return value if value >= 0 or path.name.startswith(("curr", "power")) else None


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

"""Reading the board's temperature, throttling and power supply. A reading that the board cannot give is None."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HWMON, POWER_SUPPLY = Path("/sys/class/hwmon"), Path("/sys/class/power_supply")
FIRMWARE_TIMEOUT_S = 0.5
"""`vcgencmd` gets only this long to answer, because the daemon's main loop waits for it."""


class Supply(NamedTuple):
    """The readings of the power supply, from a battery's driver or from a sensor in the supply."""

    volts: float | None
    watts: float | None
    charge_percent: float | None


def temperature_c() -> float | None:
    """Return the temperature of the board's hottest sensor."""
    readings = [sensor.current for sensors in psutil.sensors_temperatures().values() for sensor in sensors]
    return round(max(readings), 1) if readings else None


def throttled() -> int | None:
    """Return the Pi firmware's throttling flags.

    Bits 0 to 3 mean under-voltage, a capped frequency, throttling and heat at this moment. The same flags from bit 16
    up stay set until the next boot.
    """
    found = re.search(r"throttled=(0x[0-9a-f]+)", _ask_firmware("get_throttled"))
    return int(found[1], 16) if found else None


def supply() -> Supply:
    """Read the supply. Each value comes from a battery's driver if that has it, and otherwise from a sensor."""
    batteries = [path.parent for path in sorted(POWER_SUPPLY.glob("*/type")) if _powers_the_board(path.parent)]
    # A sensor such as an INA226 gives the bus's voltage as channel 1, and a current or a power with it.
    # A charger's driver has only channel 0, which is its input. The Pi's own converter measures no current.
    sensors = [
        path.parent
        for path in sorted(HWMON.glob("*/in1_input"))
        if any(path.with_name(name).exists() for name in ("curr1_input", "power1_input"))
    ]
    found = [*map(_read_battery, batteries), *map(_read_sensor, sensors)]
    return Supply(*(next((each[i] for each in found if each[i] is not None), None) for i in range(len(Supply._fields))))


def _powers_the_board(power_supply: Path) -> bool:
    """Whether this entry of /sys/class/power_supply is a battery or a UPS that feeds the board.

    That rules out a charger, whose type is Mains or USB, and the battery of a wireless mouse, whose scope is Device.
    """
    is_absent = _text(power_supply / "present") == "0"
    return (
        _text(power_supply / "type") in ("Battery", "UPS")
        and _text(power_supply / "scope") != "Device"
        and not is_absent
    )


def _read_battery(battery: Path) -> Supply:
    """Read a battery's driver, which gives microvolts, microamps and microwatts.

    The power counts only while the status is "Discharging". The current's sign is of no use, because drivers disagree
    on it.
    """
    volts, amps = _number(battery / "voltage_now", 1e6), _number(battery / "current_now", 1e6)
    watts = _number(battery / "power_now", 1e6) or (volts and amps and volts * amps)
    is_discharging = _text(battery / "status") == "Discharging"
    return Supply(volts, abs(watts) if is_discharging and watts is not None else None, _number(battery / "capacity", 1))


def _read_sensor(sensor: Path) -> Supply:
    """Read an hwmon sensor such as an INA226.

    The power is left out while the current is negative, because it then flows into the battery and is not the board's
    use. An INA226's power alone has no sign.
    """
    volts, amps = _number(sensor / "in1_input", 1e3), _number(sensor / "curr1_input", 1e3)
    watts = _number(sensor / "power1_input", 1e6) or (volts and amps and volts * amps)
    return Supply(volts, None if (amps or 0) < 0 or (watts or 0) < 0 else watts, None)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _number(path: Path, per_unit: float) -> float | None:
    """Read a number from a file, divided by `per_unit`.

    Return None if the number is absent, or if it is negative and is neither a current nor a power.
    """
    try:
        value = int(_text(path)) / per_unit
    except ValueError:
        return None
    return value if value >= 0 or path.name.startswith(("curr", "power")) else None


def rails_w() -> float | None:
    """Return the total power on a Pi 5's supply rails, which leaves out the power of USB devices."""
    readings = {
        (rail, kind): float(value)
        for rail, kind, value in re.findall(r"(\w+)_([AV]) \w+\(\d+\)=([\d.]+)", _ask_firmware("pmic_read_adc"))
    }
    watts = [amps * readings.get((rail, "V"), 0) for (rail, kind), amps in readings.items() if kind == "A"]
    return round(sum(watts), 3) if watts else None


def _ask_firmware(question: str) -> str:
    """Return what `vcgencmd` prints for this question, or an empty text if it is absent or does not answer."""
    if program := shutil.which("vcgencmd"):
        with suppress(OSError, subprocess.TimeoutExpired):
            return subprocess.run(
                [program, question], capture_output=True, text=True, timeout=FIRMWARE_TIMEOUT_S
            ).stdout
    return ""

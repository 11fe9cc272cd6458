"""The alarms about the board: heat, throttling, the battery and the disk."""

import math
import shutil
from collections import Counter
from contextlib import suppress

from edge_uatr.core.messages import Alarm
from edge_uatr.core.record.days import DAY_S
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.health import board

LOOK_EVERY_S = 10.0
"""The supply, the temperature and the disk are read this often."""
ASK_FIRMWARE_EVERY_S = 30.0
"""The throttling flags are read only this often, because each reading starts a process."""
HOT_C, COOLED_C = 80.0, 76.0
"""The `hot` alarm is raised at the first temperature, and is cleared below the second."""
LOW_DISK_MB = 50.0
"""The `disk` alarm is raised when less than this is free."""
RECOVERY_RATIO = 1.02
"""The `battery` alarm is cleared only once the voltage is this many times the configured limit."""
THROTTLING_BITS = 0xF
"""These flags of the firmware say that the board is being throttled now."""
HAD_UNDER_VOLTAGE_BIT = 1 << 16
"""This flag of the firmware says that the voltage has been too low at some time since the boot."""
ENERGY_SLOT_S = 600
"""The energy used is summed in slots of this length, and slots older than a day are dropped."""


class BoardMonitor:
    """Reads the board's sensors every few seconds, so that an alarm does not wait for the next `health` message."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self.alarms: dict[Alarm, str] = {}
        self.temperature_c: float | None = None
        self.disk_free_mb: float | None = None
        self.throttled: int | None = None
        self.supply = board.Supply(None, None, None)
        self._config, self._clock = config, clock
        self._looked_s = self._asked_s = -math.inf
        self._under_voltage_s = math.inf
        self._used_uwh: Counter[int] = Counter()
        self._was_low = False

    @property
    def used_wh(self) -> float | None:
        """The energy that the board has used in the last 24 hours, or None if no sensor gives the power."""
        return round(self._used_uwh.total() / 1e6, 3) if self._used_uwh else None

    def look_if_due(self) -> None:
        now_s = self._clock.monotonic_s()
        if now_s - self._looked_s < LOOK_EVERY_S:
            return
        self._look_at_supply(now_s)
        self._looked_s = now_s
        self.temperature_c = board.temperature_c()
        self._set(
            "hot", (self.temperature_c or 0) >= (COOLED_C if "hot" in self.alarms else HOT_C), "the board is too hot."
        )
        with suppress(OSError):
            self.disk_free_mb = round(shutil.disk_usage(self._config.state).free / 1e6)
            self._set("disk", self.disk_free_mb < LOW_DISK_MB, "the disk is nearly full.")
        if now_s - self._asked_s >= ASK_FIRMWARE_EVERY_S:
            self._asked_s = now_s
            self._ask_firmware(now_s)

    def _look_at_supply(self, now_s: float) -> None:
        self.supply = volts, watts, _ = board.supply()
        if watts is not None and self._looked_s > -math.inf:
            self._used_uwh[slot := int(now_s // ENERGY_SLOT_S)] += round(1e6 * watts * (now_s - self._looked_s) / 3600)
            self._used_uwh = Counter(
                {s: used for s, used in self._used_uwh.items() if slot - s < DAY_S / ENERGY_SLOT_S}
            )
        if not (limit_v := self._config.battery.alarm_below_v):
            return
        if volts is None:
            self.alarms["battery"] = "no sensor gives the supply's voltage, so battery.alarm_below_v cannot be watched."
            return
        # A modem's burst pulls the voltage down for a moment, so the alarm needs two low readings in a row.
        is_low = volts < limit_v * (RECOVERY_RATIO if "battery" in self.alarms else 1)
        self._set("battery", is_low and self._was_low, f"the supply has fallen below {limit_v:g} V.")
        self._was_low = is_low

    def _ask_firmware(self, now_s: float) -> None:
        self.throttled = board.throttled()
        if (self.throttled or 0) & HAD_UNDER_VOLTAGE_BIT:
            self._under_voltage_s = min(self._under_voltage_s, now_s)
        if (self.throttled or 0) & THROTTLING_BITS:
            self.alarms["throttled"] = "the firmware is throttling the board, for heat or low voltage."
        else:
            # The under-voltage flag stays set until the Pi boots again, so its alarm is ended after a day.
            self._set("throttled", 0 <= now_s - self._under_voltage_s < DAY_S, "the board's voltage dipped too low.")

    def _set(self, alarm: Alarm, raised: bool, why: str) -> None:
        if raised:
            self.alarms[alarm] = why
        else:
            self.alarms.pop(alarm, None)

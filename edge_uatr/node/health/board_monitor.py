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

LOOK_EVERY_S, ASK_FIRMWARE_EVERY_S = 10.0, 30.0
HOT_C, COOLED_C = 80.0, 76.0
LOW_DISK_MB = 50.0
RECOVERED = 1.02
"""Of the battery's limit."""
THROTTLING_BITS, HAD_UNDER_VOLTAGE_BIT = 0xF, 1 << 16
SLOT_S = 600


class BoardMonitor:
    """Looks at the board every few seconds, so that an alarm does not wait for the next `health`."""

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
            self._used_uwh[slot := int(now_s // SLOT_S)] += round(1e6 * watts * (now_s - self._looked_s) / 3600)
            self._used_uwh = Counter({s: used for s, used in self._used_uwh.items() if slot - s < DAY_S / SLOT_S})
        if not (limit_v := self._config.battery.alarm_below_v):
            return
        if volts is None:
            self.alarms["battery"] = "no sensor gives the supply's voltage, so battery.alarm_below_v cannot be watched."
            return
        # A modem's burst pulls the voltage down for a moment, so it takes two readings.
        is_low = volts < limit_v * (RECOVERED if "battery" in self.alarms else 1)
        self._set("battery", is_low and self._was_low, f"the supply has fallen below {limit_v:g} V.")
        self._was_low = is_low

    def _ask_firmware(self, now_s: float) -> None:
        self.throttled = board.throttled()
        if (self.throttled or 0) & HAD_UNDER_VOLTAGE_BIT:
            self._under_voltage_s = min(self._under_voltage_s, now_s)
        if (self.throttled or 0) & THROTTLING_BITS:
            self.alarms["throttled"] = "the firmware is throttling the board, for heat or low voltage."
        else:
            # The bit stays set until the Pi boots again.
            self._set("throttled", 0 <= now_s - self._under_voltage_s < DAY_S, "the board's voltage dipped too low.")

    def _set(self, alarm: Alarm, raised: bool, why: str) -> None:
        if raised:
            self.alarms[alarm] = why
        else:
            self.alarms.pop(alarm, None)

"""What goes into a `health` message."""

from collections import deque
from contextlib import suppress

import psutil

from edge_uatr.core.levels import Powers, by_band, percentile, stacked
from edge_uatr.core.messages import Alarm, AudioHealth, Health, LevelPercentiles, OutboxHealth
from edge_uatr.core.messages.builder import Envelope, TimedWindow, energy_uwh
from edge_uatr.core.waters import WITHHELD
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.health import board
from edge_uatr.node.health.board_monitor import BoardMonitor

MOST_SECONDS = 4096
"""The levels of at most this many seconds are held for the percentiles. Beyond that, the seconds are thinned out."""
SHIP_WINDOWS = 1000
"""`health` says that ship types are withheld if that is so in over half of this many of the latest ship windows."""


class Vitals:
    """Measures latency, sound levels and the daemon's own load, from one `health` to the next."""

    def __init__(self, config: Config, clock: Clock, board_monitor: BoardMonitor) -> None:
        self._clock, self._board = clock, board_monitor
        self._config, self._scale = config, config.hydrophone.scale
        self._process = psutil.Process()
        self._started_s = self._since_s = self._clock.monotonic_s()
        self._cpu_s = self._usage()[0]
        self._withheld: deque[bool] = deque(maxlen=SHIP_WINDOWS)
        self._reset()

    def _reset(self) -> None:
        self._windows, self._seconds, self._stride = 0, 0, 1
        self._latency_ms = self._latency_max_ms = 0.0
        self._powers: list[Powers] = []

    def push(self, timed: TimedWindow) -> None:
        self._windows += 1
        self._latency_ms += timed.latency_ms
        if timed.window.is_ship:
            self._withheld.append(timed.window.is_type_withheld)
        self._latency_max_ms = max(self._latency_max_ms, timed.latency_ms)
        for second in timed.window.seconds:
            self._seconds += 1
            if self._seconds % self._stride == 0:
                self._powers.append(second.powers)
        if len(self._powers) >= MOST_SECONDS:
            self._powers, self._stride = self._powers[::2], 2 * self._stride

    def report(
        self,
        envelope: Envelope,
        alarms: dict[Alarm, str],
        model: str,
        every_s: float,
        audio: AudioHealth,
        outbox: OutboxHealth | None,
    ) -> Health:
        """Return a `health` message for the time since the last one, and start measuring afresh."""
        now_s, (cpu_s, memory_mb) = self._clock.monotonic_s(), self._usage()
        mean_ms = self._latency_ms / self._windows if self._windows else None
        supply = self._board.supply
        health = Health(
            **envelope,
            alarms={str(name): why for name, why in alarms.items()},
            model=model,
            uptime_s=round(now_s - self._started_s, 1),
            every_s=every_s,
            audio=audio,
            outbox=outbox,
            position=self._config.position,
            latency_ms=mean_ms and round(mean_ms, 3),
            latency_max_ms=mean_ms and round(self._latency_max_ms, 3),
            energy_uwh=mean_ms and round(energy_uwh(mean_ms, self._config.cpu_power_w), 3),
            cpu_percent=round(100 * max(0, cpu_s - self._cpu_s) / max(0.01, now_s - self._since_s), 2),
            memory_mb=round(memory_mb, 1),
            disk_free_mb=self._board.disk_free_mb,
            temperature_c=self._board.temperature_c,
            throttled=self._board.throttled,
            measured_power_w=board.rails_w() if supply.watts is None else round(supply.watts, 3),
            supply_v=supply.volts and round(supply.volts, 3),
            charge_percent=supply.charge_percent,
            used_wh=self._board.used_wh,
            levels=self._levels(),
            types_withheld=WITHHELD if self._withheld.count(True) > len(self._withheld) / 2 else None,
        )
        self._since_s, self._cpu_s = now_s, cpu_s
        self._reset()
        return health

    def _levels(self) -> LevelPercentiles | None:
        if not self._powers:
            return None
        seconds = stacked(self._powers)
        low, middle, high = (self._scale(percentile(seconds, percent)) for percent in (10, 50, 90))
        broadband, *bands = zip(low, middle, high, strict=True)
        return LevelPercentiles(self._scale.unit, broadband, by_band(bands))

    def _usage(self) -> tuple[float, float]:
        """Return the CPU seconds and the resident megabytes of the daemon and its child processes together."""
        cpu_s = memory_mb = 0.0
        for process in (self._process, *self._process.children()):
            with suppress(psutil.Error):
                cpu_s += sum(process.cpu_times()[:4])
                memory_mb += process.memory_info().rss / 1e6
        return cpu_s, memory_mb

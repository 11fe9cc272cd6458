"""When `health` and `summary` go out."""

import time

from edge_uatr import heap
from edge_uatr.config import Config
from edge_uatr.core import messages
from edge_uatr.core.messages import Alarm
from edge_uatr.node import clock
from edge_uatr.node.budget import paced_s
from edge_uatr.node.ear import Ear
from edge_uatr.node.health import Vitals
from edge_uatr.node.printer import Printer
from edge_uatr.node.summary import Summariser
from edge_uatr.node.uplink import Uplink
from edge_uatr.stream import Sender, Timed

FIRST_HEALTH_S = 8.0
OFFLINE_HEALTH_S = 3600.0


class Reporter:
    def __init__(self, config: Config, sender: Sender, ear: Ear, link: Uplink | Printer) -> None:
        self._vitals = Vitals(config)
        self._config, self._sender, self._ear, self._link = config, sender, ear, link
        self._summariser = Summariser()
        self._health_every_s = paced_s(config, "health", config.health_every_s)
        self._summary_every_s = paced_s(config, "summary", config.link.summary_every_s)
        self._health_s = time.monotonic() - self._health_every_s + min(FIRST_HEALTH_S, self._health_every_s)
        self._alarms: set[Alarm] = set()
        self._connections = 1

    def health_is_due(self, alarms: dict[Alarm, str]) -> bool:
        """Its counts run from the boot, so nothing is lost by sending fewer while it cannot get through."""
        since_s = time.monotonic() - self._health_s
        if self._link.connections > self._connections and since_s >= self._health_every_s:
            return True
        if self._is_held_up("health"):
            return False
        if alarms.keys() != self._alarms and since_s >= self._health_every_s / 30:
            return True
        piling_up = not self._link.is_connected and self._link.waiting["health"] > 2
        return since_s >= max(self._health_every_s, OFFLINE_HEALTH_S * piling_up)

    def send_health(self, alarms: dict[Alarm, str], model: str) -> None:
        self._health_s, self._alarms, self._connections = time.monotonic(), set(alarms), max(1, self._link.connections)
        heap.give_back()
        envelope, audio, outbox = self._sender.envelope(clock.stamp()), self._ear.health(), self._link.health()
        self._link.send(self._vitals.report(envelope, alarms, model, self._health_every_s, audio, outbox))

    def push(self, timed: Timed, window: messages.Window) -> None:
        self._vitals.push(timed)
        self._summariser.push(window)
        if self._summariser.duration_s >= self._summary_every_s and not self._is_held_up("summary"):
            self.send_summary(window.model)

    def send_summary(self, model: str) -> None:
        summariser, self._summariser = self._summariser, Summariser()
        if summariser.duration_s and "summary" in self._config.link.types:
            self._link.send(summariser.report(self._sender.envelope(self._ear.stamp_at(summariser.offset_s)), model))

    def _is_held_up(self, kind: str) -> bool:
        """Whether the budget is keeping the last one back."""
        return bool(self._config.link.bytes_per_day and self._link.is_connected and self._link.waiting[kind])

"""Keeping the link within its bytes per day."""

import itertools
import time
from collections import Counter

import msgspec

from edge_uatr.config import Config
from edge_uatr.mqtt import KEEPALIVE_S, PING_BYTES, daily_ping_bytes

DAY_S = 86_400
BUDGET_KEEPALIVE_S = 1200

# What things cost on the wire beyond their payload: MQTT, TLS and TCP/IP, both ways.
MESSAGE_BYTES = 300
CONNECT_BYTES = {False: 2500, True: 9000}
FAILED_CONNECT_BYTES = 300

CEILINGS = {"health": 0.97, "summary": 0.94, "window": 0.7}
"""The share of the budget above which a type waits, which leaves the rest for passages."""
PACES = {"health": (0.35, 2300), "summary": (0.1, 650), "retry": (0.1, FAILED_CONNECT_BYTES), "call": (0.4, 6000)}
"""For things that recur: their share of the budget, and the usual bytes of each."""


def paced_s(config: Config, kind: str, wanted_s: float, cost: int = 0) -> float:
    """The period at which something may recur."""
    share, usual = PACES[kind]
    per_day = config.link.bytes_per_day
    return max(wanted_s, round(DAY_S * max(cost, usual) / (share * per_day))) if per_day else wanted_s


class Budget:
    """Bytes spent by the hour, as the kernel counted them. Estimates only decide what may go next."""

    def __init__(self, config: Config) -> None:
        assert config.mqtt
        self.per_day = config.link.bytes_per_day
        self.keepalive_s = config.mqtt.keepalive_s or KEEPALIVE_S
        if self.per_day and not config.mqtt.keepalive_s:
            self.keepalive_s = max(BUDGET_KEEPALIVE_S, round(DAY_S * PING_BYTES / (0.1 * self.per_day)))
        self.connect_bytes = CONNECT_BYTES[config.mqtt.uses_tls]
        self._hours: Counter[int] = Counter()

    def restore(self, saved: dict[int, int]) -> None:
        self._hours += Counter(saved)

    def spend(self, count: int) -> None:
        now = _hour()
        self._hours[now] += count
        if len(self._hours) > 25:
            self._hours = Counter({hour: count for hour, count in self._hours.items() if abs(hour - now) <= 24})

    def spent(self) -> int:
        """In the last 24 hours, and up to one more."""
        now = _hour()
        return sum(count for hour, count in list(self._hours.items()) if abs(hour - now) <= 24)

    def allows(self, kind: str, count: int) -> bool:
        if not self.per_day:
            return True
        # Pings cannot wait. Any 24 hours that hold this moment must have room for those still to come.
        now, pings = _hour(), daily_ping_bytes(self.keepalive_s)
        so_far = itertools.accumulate(self._hours[now - back] for back in range(25))
        worst = max(spent + pings * min(1, (25 - back) / 24) for back, spent in enumerate(so_far))
        return worst + count <= CEILINGS.get(kind, 1) * self.per_day

    def saved(self) -> bytes:
        return msgspec.json.encode(dict(self._hours))


def _hour() -> int:
    return int(time.time() // 3600)

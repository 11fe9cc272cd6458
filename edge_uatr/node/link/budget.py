"""Keeping the link within its bytes per day."""

import itertools
from collections import Counter

import msgspec

from edge_uatr.core.messages.table import MESSAGE_TYPES, Pace
from edge_uatr.mqtt.session import KEEPALIVE_S, PING_BYTES, daily_ping_bytes
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config

DAY_S = 86_400
BUDGET_KEEPALIVE_S = 1200

# What things cost on the wire beyond their payload: MQTT, TLS and TCP/IP, both ways.
MESSAGE_BYTES = 300
CONNECT_BYTES = {False: 2500, True: 9000}
FAILED_CONNECT_BYTES = 300

PACES = {name: row.pace for name, row in MESSAGE_TYPES.items() if row.pace}
RETRY_PACE = Pace(0.1, FAILED_CONNECT_BYTES)
CALL_PACE = Pace(0.4, 6000)


def paced_s(config: Config, pace: Pace, wanted_s: float, cost: int = 0) -> float:
    """How often something may recur: every `wanted_s`, unless the budget cannot pay for that."""
    if not (per_day := config.link.bytes_per_day):
        return wanted_s
    return max(wanted_s, round(DAY_S * max(cost, pace.usual_bytes) / (pace.share * per_day)))


class Budget:
    """Counts the bytes spent in each hour, as the kernel reports them, and says whether more may be."""

    def __init__(self, config: Config, clock: Clock) -> None:
        assert config.mqtt
        self._clock = clock
        self.per_day = config.link.bytes_per_day
        self.keepalive_s = config.mqtt.keepalive_s or KEEPALIVE_S
        if self.per_day and not config.mqtt.keepalive_s:
            self.keepalive_s = max(BUDGET_KEEPALIVE_S, round(DAY_S * PING_BYTES / (0.1 * self.per_day)))
        self.connect_bytes = CONNECT_BYTES[config.mqtt.uses_tls]
        self._hours: Counter[int] = Counter()

    def restore(self, saved: dict[int, int]) -> None:
        self._hours += Counter(saved)

    def spend(self, count: int) -> None:
        now = self._hour()
        self._hours[now] += count
        if len(self._hours) > 25:
            self._hours = Counter({hour: count for hour, count in self._hours.items() if abs(hour - now) <= 24})

    def spent(self) -> int:
        """In the last 24 hours, and up to one more."""
        now = self._hour()
        return sum(count for hour, count in self._hours.items() if abs(hour - now) <= 24)

    def allows(self, count: int, ceiling: float = 1.0) -> bool:
        """Whether `count` more bytes stay within this share of the budget."""
        if not self.per_day:
            return True
        # Keepalives cannot be held back, so every 24 hours around this moment must keep room for those still due.
        now, pings = self._hour(), daily_ping_bytes(self.keepalive_s)
        so_far = itertools.accumulate(self._hours[now - back] for back in range(25))
        worst = max(spent + pings * min(1, (25 - back) / 24) for back, spent in enumerate(so_far))
        return worst + count <= ceiling * self.per_day

    def saved(self) -> bytes:
        return msgspec.json.encode(dict(self._hours))

    def _hour(self) -> int:
        return int(self._clock.wall_s() // 3600)

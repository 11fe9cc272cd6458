"""Keeping the link within its bytes per day."""

import itertools
import math
from collections import Counter
from typing import Literal

import msgspec

from edge_uatr.core.messages import decoded
from edge_uatr.core.messages.table import EVIDENCE, EXPENDABLE, MESSAGE_TYPES, Pace
from edge_uatr.core.record.days import DAY_S
from edge_uatr.mqtt.session import KEEPALIVE_S, PING_BYTES, daily_ping_bytes
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.storage.outbox import Outbox

BUDGET_KEEPALIVE_S = 1200
"""Under a budget the keepalive is at least this long, unless the config sets one."""

MESSAGE_BYTES = 300
"""Each message costs this many bytes beyond its payload, for MQTT, TLS and TCP/IP in both directions."""
CONNECT_BYTES = {False: 2500, True: 9000}
"""Making a connection costs about this many bytes. The key says whether the connection uses TLS."""
FAILED_CONNECT_BYTES = 300
"""A failed attempt to connect is charged this many bytes, on top of any that were measured."""

PACES = {name: row.pace for name, row in MESSAGE_TYPES.items() if row.pace}
"""Each regular type of message has a pace: its share of the budget, and its usual size."""
RETRY_PACE = Pace(0.1, FAILED_CONNECT_BYTES)
"""Failed attempts to connect are spaced so that they take no more than this share of the budget."""
REFUSED_PACE = Pace(0.05, 3000)
"""Retries of messages that the broker refused are spaced so that they take no more than this share of the budget."""
RETRY_REFUSED_S = 300.0
"""Messages that the broker refused are offered again after this long, or later if the budget requires it."""
SUMMARY_SHARE = 0.3
"""Summaries may take this share of the budget.

The share is a little more than their pace needs, so that a backlog drains without taking a whole day's budget.
"""
CALL_PACE = Pace(0.4, 6000)
"""A node that cannot afford the broker's keepalive connects at intervals, which may take this share of the budget."""
PLANNED_PASSAGES_BYTES = 50 * 1900
"""Pictures and clips must leave this much of each day's budget, which is enough for fifty passages."""
MOST_UNSAVED_SHARE = 0.01
"""Each time that this share of the budget has been spent, the counts are written to the disk without delay."""

Account = Literal["own", "shore", "evidence", "summary", "connections"]
"""The headings under which bytes are counted.

`own` is the traffic that the node causes and `shore` is the traffic that the shore causes, so together they are all of
it. The other three are parts of `own`.
"""
NOTE_NAMES: dict[Account, str] = {
    "own": "budget",
    "shore": "budget: shore",
    "evidence": "budget: evidence",
    "summary": "budget: summary",
    "connections": "budget: connections",
}
"""Each account's counts are saved in the outbox, as the note of this name."""


def paced_s(config: Config, pace: Pace, wanted_s: float, cost: int = 0) -> float:
    """Return the interval at which something may recur: `wanted_s`, or longer if the budget cannot pay for that.

    `cost` replaces the pace's usual number of bytes if it is larger.
    """
    if not (per_day := config.link.bytes_per_day):
        return wanted_s
    return max(wanted_s, round(DAY_S * max(cost, pace.usual_bytes) / (pace.share * per_day)))


def periods_s(config: Config) -> dict[str, float]:
    """Return the intervals of `health` and `summary` messages, leaving out a type that the config does not send."""
    wanted_s = {"health": config.health_every_s, "summary": config.link.summary_every_s}
    return {kind: paced_s(config, PACES[kind], s) for kind, s in wanted_s.items() if kind in config.link.types}


class Budget:
    """Counts the bytes spent in each hour, as the kernel reports them, and says whether more bytes may be spent."""

    def __init__(self, config: Config, clock: Clock) -> None:
        assert config.mqtt
        self._clock = clock
        self.per_day = config.link.bytes_per_day
        self.keepalive_s = config.mqtt.keepalive_s or KEEPALIVE_S
        if self.per_day and not config.mqtt.keepalive_s:
            self.keepalive_s = max(BUDGET_KEEPALIVE_S, round(DAY_S * PING_BYTES / (0.1 * self.per_day)))
        self.connect_bytes = CONNECT_BYTES[config.mqtt.uses_tls]
        self.retry_refused_s = paced_s(config, REFUSED_PACE, RETRY_REFUSED_S)
        regular = sum(DAY_S / every_s * PACES[kind].usual_bytes for kind, every_s in periods_s(config).items())
        self._planned_bytes = daily_ping_bytes(self.keepalive_s) + regular + PLANNED_PASSAGES_BYTES
        self._hours: dict[Account, Counter[int]] = {account: Counter() for account in NOTE_NAMES}
        self._unsaved_bytes = 0

    def restore(self, notes: dict[str, bytes]) -> None:
        """Add the counts that an earlier run left in the outbox's notes."""
        for account, name in NOTE_NAMES.items():
            # SQLite does not notice a flipped bit in a value, so a damaged note must not stop the node.
            self._hours[account] += Counter(decoded(notes.get(name, b""), dict[int, int]) or {})

    def save(self, outbox: Outbox) -> None:
        """Store the counts as notes in the outbox.

        After enough spending they are written to the disk at once, so that a node which is killed again and again
        cannot overspend.
        """
        if self.per_day:
            at_once = self._unsaved_bytes >= MOST_UNSAVED_SHARE * self.per_day
            for account, name in NOTE_NAMES.items():
                outbox.note(name, msgspec.json.encode(dict(self._hours[account])), at_once)
            if at_once:
                self._unsaved_bytes = 0

    def spend(self, account: Account, count: int) -> None:
        now, hours = self._hour(), self._hours[account]
        hours[now] += count
        self._unsaved_bytes += count
        if len(hours) > 25:
            self._hours[account] = Counter({hour: count for hour, count in hours.items() if abs(hour - now) <= 24})

    def spent(self, account: Account) -> int:
        """Return the bytes that an account has spent in this hour of the clock and the 24 hours before it."""
        now = self._hour()
        return sum(count for hour, count in self._hours[account].items() if abs(hour - now) <= 24)

    def allows(self, count: int, kind: str = "status", ceiling: float | None = None) -> bool:
        """Whether `count` more bytes may go for this type of message."""
        return count <= self.room_for(kind, ceiling)

    def room_for(self, kind: str, ceiling: float | None = None) -> float:
        """Return how many more bytes may be spent on this type of message.

        `ceiling` replaces the share of the budget at which the type has to wait. The shore's bytes take room only from
        the expendable types.
        """
        if not self.per_day:
            return math.inf
        shore = self.spent("shore") if kind in EXPENDABLE else 0
        # Keepalives cannot be held back, so every 24 hours around this moment must keep room for those still due.
        now, pings = self._hour(), daily_ping_bytes(self.keepalive_s)
        so_far = itertools.accumulate(self._hours["own"][now - back] for back in range(25))
        worst = max(spent + pings * min(1, (25 - back) / 24) for back, spent in enumerate(so_far))
        room = (ceiling or MESSAGE_TYPES[kind].ceiling) * self.per_day - worst - shore
        if kind == "summary":
            return min(room, SUMMARY_SHARE * self.per_day - self.spent("summary"))
        if kind in EVIDENCE:
            evidence = self.spent("evidence")
            return min(room, self.per_day - evidence - shore - max(self._planned_bytes, self.spent("own") - evidence))
        return room

    def _hour(self) -> int:
        return int(self._clock.wall_s() // 3600)

"""Sending `health` when it is due."""

from collections.abc import Iterable

from edge_uatr.common import heap
from edge_uatr.core.messages import Alarm
from edge_uatr.core.messages.builder import Sender, TimedWindow
from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.node.capture.audio_stream import AudioStatus
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.health.audio_counts import AudioCounts
from edge_uatr.node.health.board_monitor import BoardMonitor
from edge_uatr.node.health.signal_monitor import SignalMonitor
from edge_uatr.node.health.vitals import Vitals
from edge_uatr.node.link.budget import PACES, paced_s
from edge_uatr.node.link.interface import Link

FIRST_HEALTH_S = 8.0
"""The first `health` message is sent this long after the start."""
OFFLINE_HEALTH_S = 3600.0
"""While the link is down and `health` messages are piling up, they are made at most this often."""


class HealthReporter:
    """Follows the windows and the board, and sends `health` messages.

    Methods that take `alarms` expect the alarms that only the daemon can see, such as those about the model.
    """

    def __init__(self, config: Config, sender: Sender, link: Link, clock: Clock, site: SiteHistory) -> None:
        self._config, self._sender, self._link, self._clock = config, sender, link, clock
        self._signal, self._board = (
            SignalMonitor(site, config.hydrophone.scale.response_db),
            BoardMonitor(config, clock),
        )
        self._vitals, self._counts = Vitals(config, clock, self._board), AudioCounts()
        self._every_s = paced_s(config, PACES["health"], config.health_every_s)
        self._sent_s = clock.monotonic_s() - self._every_s + min(FIRST_HEALTH_S, self._every_s)
        self._sent_alarms: set[Alarm] = set()
        self._connections = 1

    @property
    def deaf_spans_s(self) -> Iterable[tuple[float, float]]:
        """The latest spans of offsets in which the node was deaf. A span that has not ended runs to infinity."""
        return self._signal.deaf_spans_s

    def heard_s(self, audio: AudioStatus) -> float:
        """Return how many seconds of usable audio the node has heard since it started."""
        return self._counts.report(audio).heard_s

    def push(self, timed: TimedWindow) -> None:
        self._signal.push(timed.window)
        self._counts.count(timed.window, self._signal.is_deaf)
        self._vitals.push(timed)

    def is_due(self, alarms: dict[Alarm, str]) -> bool:
        """Whether to send `health` now.

        A change in the alarms brings the message forward. While the link is down, the message is made less often. That
        loses nothing, because its counts run from the daemon's start.
        """
        link, since_s = self._link.status, self._clock.monotonic_s() - self._sent_s
        if link.connections > self._connections and since_s >= self._every_s:
            return True
        if link.is_over_budget_for("health"):
            return False
        if self.all_alarms(alarms).keys() != self._sent_alarms and since_s >= self._every_s / 30:
            return True
        if not link.is_connected and link.waiting.get("health", 0) > 2:
            return since_s >= max(self._every_s, OFFLINE_HEALTH_S)
        return since_s >= self._every_s

    def send(self, alarms: dict[Alarm, str], model: str, audio: AudioStatus) -> None:
        link, alarms = self._link.status, self.all_alarms(alarms)
        self._sent_s, self._sent_alarms = self._clock.monotonic_s(), set(alarms)
        self._connections = max(1, link.connections)
        heap.give_back()
        envelope, counts = self._sender.envelope(self._clock.stamp()), self._counts.report(audio)
        self._link.send(self._vitals.report(envelope, alarms, model, self._every_s, counts, link.outbox))

    def all_alarms(self, alarms: dict[Alarm, str]) -> dict[Alarm, str]:
        """Return the daemon's `alarms` together with those of the board, the signal and the link."""
        self._board.look_if_due()
        return {**self._board.alarms, **alarms, **self._signal.alarms, **self._link.status.alarms}

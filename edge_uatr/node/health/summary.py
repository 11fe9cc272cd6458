"""Sending `summary` in place of the windows."""

from collections import Counter
from collections.abc import Callable

from edge_uatr.core.messages import Summary, Window
from edge_uatr.core.messages.builder import Sender, Stamp
from edge_uatr.node.config import Config
from edge_uatr.node.link.budget import PACES, paced_s
from edge_uatr.node.link.interface import Link


class SummaryReporter:
    """Adds up windows, and sends the sum once it spans `link.summary_every_s`."""

    def __init__(self, config: Config, sender: Sender, link: Link, stamp_at: Callable[[float], Stamp]) -> None:
        self._sender, self._link, self._stamp_at = sender, link, stamp_at
        self._every_s = paced_s(config, PACES["summary"], config.link.summary_every_s)
        self._labels: Counter[str] = Counter()
        self._latency_ms = self._energy_uwh = self._offset_s = self._duration_s = 0.0

    def push(self, window: Window) -> None:
        if not self._labels:
            self._offset_s, self._latency_ms, self._energy_uwh = window.offset_s, 0.0, 0.0
        self._labels[window.label] += 1
        self._latency_ms += window.latency_ms
        self._energy_uwh += window.energy_uwh
        self._duration_s = window.offset_s + window.duration_s - self._offset_s
        if self._duration_s >= self._every_s and not self._link.status.is_over_budget_for("summary"):
            self.send(window.model)

    def send(self, model: str) -> None:
        """Send whatever has been added up, if anything."""
        if count := self._labels.total():
            summary = Summary(
                **self._sender.envelope(self._stamp_at(self._offset_s)),
                duration_s=round(self._duration_s, 1),
                windows=dict(self._labels),
                latency_ms=round(self._latency_ms / count, 3),
                energy_uwh=round(self._energy_uwh / count, 3),
                model=model,
            )
            self._link.send(summary)
            self._labels.clear()

"""What goes into a `summary` message."""

from collections import Counter

from edge_uatr.core import messages
from edge_uatr.core.messages import Summary
from edge_uatr.stream import Envelope


class Summariser:
    """The windows since the last `summary`."""

    def __init__(self) -> None:
        self._labels: Counter[str] = Counter()
        self._latency_ms = self._energy_uwh = self.offset_s = self.duration_s = 0.0

    def push(self, window: messages.Window) -> None:
        if not self._labels:
            self.offset_s = window.offset_s
        self._labels[window.label] += 1
        self._latency_ms += window.latency_ms
        self._energy_uwh += window.energy_uwh
        self.duration_s = window.offset_s + window.duration_s - self.offset_s

    def report(self, envelope: Envelope, model: str) -> Summary:
        count = self._labels.total()
        return Summary(
            **envelope,
            duration_s=round(self.duration_s, 1),
            windows=dict(self._labels),
            latency_ms=round(self._latency_ms / count, 3),
            energy_uwh=round(self._energy_uwh / count, 3),
            model=model,
        )

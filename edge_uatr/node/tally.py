"""What became of every second of audio since the boot."""

from edge_uatr.core.messages import AudioHealth
from edge_uatr.core.verdict import Window


class Tally:
    def __init__(self) -> None:
        self.gaps = 0
        self._counted_s = self._heard_s = self._fault_s = self._lost_s = self._clipped_s = 0.0

    def count(self, window: Window, deaf: bool) -> None:
        fresh_s = max(0, window.end_s - max(window.offset_s, self._counted_s))
        self._lost_s += max(0, window.offset_s - self._counted_s)
        self._counted_s = max(self._counted_s, window.end_s)
        if window.fault or deaf:
            self._fault_s += fresh_s
        else:
            self._heard_s += fresh_s
            self._clipped_s += fresh_s * window.clipped

    def report(self, until_s: float, source: str | None, sample_rate: int | None) -> AudioHealth:
        """Whatever is in no window by the offset `until_s` is lost."""
        return AudioHealth(
            heard_s=round(self._heard_s, 1),
            fault_s=round(self._fault_s, 1),
            lost_s=round(self._lost_s + max(0, until_s - self._counted_s), 1),
            clipped_s=round(self._clipped_s, 1),
            gaps=self.gaps,
            source=source,
            sample_rate=sample_rate,
        )

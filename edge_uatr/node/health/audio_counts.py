"""What became of every second of audio since the daemon started."""

from edge_uatr.core.messages import AudioHealth
from edge_uatr.core.verdict import Window
from edge_uatr.node.capture.audio_stream import AudioStatus


class AudioCounts:
    """Sorts each second into heard, faulty or lost. Overlapping windows count once."""

    def __init__(self) -> None:
        self._counted_s = self._heard_s = self._fault_s = self._lost_s = self._clipped_s = 0.0

    def count(self, window: Window, deaf: bool) -> None:
        fresh_s = max(0, window.end_s - max(window.offset_s, self._counted_s))
        self._lost_s += max(0, window.offset_s - self._counted_s)
        self._counted_s = max(self._counted_s, window.end_s)
        if window.fault or deaf:
            self._fault_s += fresh_s
        else:
            self._heard_s += fresh_s
            if window.clipped:
                self._clipped_s += fresh_s

    def report(self, stream: AudioStatus) -> AudioHealth:
        return AudioHealth(
            heard_s=round(self._heard_s, 1),
            fault_s=round(self._fault_s, 1),
            lost_s=round(self._lost_s + max(0, stream.settled_s - self._counted_s), 1),
            clipped_s=round(self._clipped_s, 1),
            gaps=stream.gaps,
            source=stream.source,
            sample_rate=stream.sample_rate,
        )

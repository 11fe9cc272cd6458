"""Sending clips to the fleet, within a daily limit."""

from edge_uatr.audio.clip_tag import ClipTag
from edge_uatr.audio.compact_clip import compact
from edge_uatr.core import Samples
from edge_uatr.core.messages.builder import Sender, Stamp
from edge_uatr.core.record.days import DAY_S
from edge_uatr.node import statefile
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link import clip_parts
from edge_uatr.node.link.interface import Link

RANDOM_SHARE = 1 / 3
"""Clips from random times stop being sent once they have taken this share of the daily limit.

So that some room is left for them, the clips of passages stop half this share short of the limit.
"""


class ClipsSent(statefile.State):
    """The content of clips-sent.json, which lets the daily limit hold across a restart."""

    clips: list[tuple[float, int, bool]]
    """Each clip of the last day has its wall time, its cost in bytes, and whether it was cut at a random time."""


class ClipSender:
    """Compresses clips and hands them to the link in parts, as far as `clips.send_mb_per_day` allows."""

    def __init__(self, config: Config, sender: Sender, link: Link, clock: Clock) -> None:
        assert config.clips
        self._sender, self._link, self._clock = sender, link, clock
        self._limit_bytes, self._has_random = config.clips.send_mb_per_day * 1e6, config.clips.random_per_day > 0
        self._path = config.state / "clips-sent.json"
        self._sent = statefile.read(self._path, ClipsSent) or ClipsSent([])

    def send(self, name: str, samples: Samples, sample_rate: int, tag: ClipTag) -> None:
        """Send a clip, or drop it silently if the daily limit has no room for it."""
        if not self._has_room(0, tag):
            return
        content = compact(samples, sample_rate, tag)
        if not self._has_room(cost := clip_parts.cost_bytes(content), tag):
            return
        self._sent.clips.append((self._clock.wall_s(), cost, tag.passage is None))
        statefile.write_if_possible(self._path, self._sent)
        for part in clip_parts.messages(self._sender, Stamp(tag.time, tag.clock_synced), name, content, tag.passage):
            self._link.send(part)

    def _has_room(self, cost: int, tag: ClipTag) -> bool:
        """Whether `cost` more bytes fit the daily limit, and this kind of clip has not yet used up its share."""
        self._sent.clips = [clip for clip in self._sent.clips if abs(self._clock.wall_s() - clip[0]) < DAY_S]
        same_kind = sum(size for _, size, is_random in self._sent.clips if is_random == (tag.passage is None))
        share = RANDOM_SHARE if tag.passage is None else 1 - RANDOM_SHARE / 2 if self._has_random else 1
        total = sum(size for _, size, _ in self._sent.clips)
        return same_kind < share * self._limit_bytes and total + cost <= self._limit_bytes

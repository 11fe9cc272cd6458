"""Cutting a FLAC file into `clip` messages, and what those cost on the link."""

import math
from collections.abc import Iterator

from edge_uatr.core.messages import Clip
from edge_uatr.core.messages.builder import Sender, Stamp
from edge_uatr.core.messages.heard import CLIP_PART_BYTES
from edge_uatr.node.link.budget import MESSAGE_BYTES

WIRE_SHARE = 1.42
"""With base64, TLS and TCP/IP, a file takes this many times its own size on the link."""
PART_COST_BYTES = round(WIRE_SHARE * CLIP_PART_BYTES) + 2 * MESSAGE_BYTES
"""One `clip` message of the full size costs this many bytes on the link."""


def cost_bytes(flac: bytes) -> int:
    """Estimate the bytes that sending a FLAC file costs on the link."""
    return round(WIRE_SHARE * len(flac)) + 2 * MESSAGE_BYTES * math.ceil(len(flac) / CLIP_PART_BYTES)


def messages(sender: Sender, start: Stamp, name: str, flac: bytes, passage: str | None = None) -> Iterator[Clip]:
    positions = range(0, len(flac), CLIP_PART_BYTES)
    for part, position in enumerate(positions, 1):
        data = flac[position : position + CLIP_PART_BYTES]
        yield Clip(**sender.envelope(start), name=name, passage=passage, part=part, parts=len(positions), data=data)

"""What the main thread puts in the link thread's queue."""

from typing import NamedTuple

import msgspec

from edge_uatr.core.messages import Message
from edge_uatr.node.clock import Clock


class Outgoing(NamedTuple):
    """A message, ready for the outbox."""

    type: str
    payload: bytes
    kernel_boot: str | None = None
    """With `skew_s`, set only where the clock was not synchronised, so that the message can be re-dated."""
    skew_s: float | None = None


class NumberedUpdate(NamedTuple):
    """A passage or a summary, and the one to send after a crash. They are one item, so that they are saved together."""

    kind: str
    message: Outgoing | None
    if_crashed: Outgoing | None


class Close(NamedTuple):
    """Deliver what waits and leave: after `patience_s` of silence, or at the monotonic time `latest_s`."""

    patience_s: float
    latest_s: float


Item = Outgoing | NumberedUpdate | Close


def outgoing(message: Message, clock: Clock) -> Outgoing:
    if message.clock_synced:
        return Outgoing(message.type, msgspec.json.encode(message))
    return Outgoing(message.type, msgspec.json.encode(message), clock.kernel_boot(), clock.skew_s())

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
    """The machine's boot in which the message was made.

    This field and `skew_s` are set only if the clock was not synchronised, so that the message's times can be corrected
    later.
    """
    skew_s: float | None = None
    """Wall time minus monotonic time when the message was made."""


class NumberedUpdate(NamedTuple):
    """A passage or a summary, with the message of the same kind that is to be sent after a crash.

    The two are one item, so that they are saved together.
    """

    kind: str
    message: Outgoing | None
    if_crashed: Outgoing | None


class Close(NamedTuple):
    """Tells the link thread to deliver the waiting messages and end.

    The thread gives up once the broker has been silent for `patience_s`, or at the monotonic time `latest_s`.
    """

    patience_s: float
    latest_s: float


Item = Outgoing | NumberedUpdate | Close


def outgoing(message: Message, clock: Clock) -> Outgoing:
    """Encode a message for the outbox, with what is needed to correct its times if its clock was not synchronised."""
    if message.clock_synced:
        return Outgoing(message.type, msgspec.json.encode(message))
    return Outgoing(message.type, msgspec.json.encode(message), clock.kernel_boot(), clock.skew_s())

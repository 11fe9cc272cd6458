"""What the daemon's main thread sees of its link to the shore."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from edge_uatr.core.messages import Alarm, Message, OutboxHealth


class LinkStatus(NamedTuple):
    """The state of the link at one moment. A status is replaced and never changed, so any thread may read it."""

    is_connected: bool
    as_of_s: float = 0.0
    """The monotonic time at which this status was taken."""
    connections: int = 0
    """How many connections the link has made since the daemon started."""
    has_budget: bool = False
    waiting: Mapping[str, int] = {}
    """How many messages of each type the broker has yet to acknowledge."""
    alarms: Mapping[Alarm, str] = {}
    outbox: OutboxHealth | None = None
    room_for_clips: float = 0.0
    """How many bytes of clips the budget and the outbox can take, beyond those that are waiting."""

    def is_over_budget_for(self, kind: str) -> bool:
        """Whether the budget seems to hold this type back: a message of the type waits although the link is up."""
        return self.has_budget and self.is_connected and kind in self.waiting


class Link(Protocol):
    """The `Uplink` to a broker, or the `Printer` that stands in for it."""

    @property
    def status(self) -> LinkStatus: ...

    @property
    def is_working(self) -> bool:
        """False once the link's thread has ended or hung."""

    def send(self, message: Message) -> None:
        """Queue a message, unless the config leaves out its type."""

    def send_numbered(self, kind: str, message: Message | None, if_crashed: Message | None) -> None:
        """Queue a passage or a summary, and replace the message of that `kind` which is held in case of a crash.

        If the node crashes, the next run sends `if_crashed`. Either message may be None.
        """

    def take_commands(self, most: int) -> list[bytes]:
        """Remove and return up to `most` payloads of commands from the shore, oldest first."""

    def close(self, patience_s: float, is_hurried: Callable[[], bool]) -> None:
        """Deliver the waiting messages, and disconnect.

        Give up once the broker has been silent for `patience_s`, or a moment after `is_hurried` returns True.
        """

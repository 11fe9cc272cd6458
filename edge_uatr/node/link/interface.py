"""What the daemon's main thread sees of its link to the shore."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from edge_uatr.core.messages import Alarm, Message, OutboxHealth


class LinkStatus(NamedTuple):
    """The state of the link at one moment. It is replaced, never changed, so any thread may read it."""

    is_connected: bool
    as_of_s: float = 0.0
    """The monotonic time of that moment."""
    connections: int = 0
    """How many it has made since the boot."""
    has_budget: bool = False
    waiting: Mapping[str, int] = {}
    """Unacknowledged messages, by type."""
    alarms: Mapping[Alarm, str] = {}
    outbox: OutboxHealth | None = None
    room_for_clips: float = 0.0
    """How many bytes of clips the budget and the outbox can take, beyond those that are waiting."""

    def is_over_budget_for(self, kind: str) -> bool:
        """Whether a message of this type is waiting although the link is up, which under a budget means no room."""
        return self.has_budget and self.is_connected and kind in self.waiting


class Link(Protocol):
    """The `Uplink` to a broker, or the `Printer` that stands in for it."""

    @property
    def status(self) -> LinkStatus: ...

    @property
    def is_working(self) -> bool:
        """False once it has crashed or hung."""

    def send(self, message: Message) -> None:
        """Queue a message, unless the config leaves out its type."""

    def send_numbered(self, kind: str, message: Message | None, if_crashed: Message | None) -> None:
        """Queue a passage or a summary, and with it replace the one that the next start sends after a crash."""

    def take_commands(self, most: int) -> list[bytes]:
        """The oldest payloads that have come from the shore."""

    def close(self, patience_s: float, is_hurried: Callable[[], bool]) -> None:
        """Deliver what waits, until the broker has been silent for `patience_s`, or for a moment once `is_hurried`."""

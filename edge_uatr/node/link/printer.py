"""What stands in for the uplink when the config has no `mqtt` section."""

import sys
from collections.abc import Callable

import msgspec

from edge_uatr.core.messages import Message
from edge_uatr.core.messages.builder import Sender
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.interface import LinkStatus
from edge_uatr.node.link.status_topic import status_message


class Printer:
    """A `Link` that writes each message to standard output, as one line of JSON."""

    status = LinkStatus(is_connected=True)
    is_working = True

    def __init__(self, config: Config, sender: Sender, clock: Clock) -> None:
        self._config, self._sender, self._clock, self._types = config, sender, clock, config.link.types
        self.send(status_message(config, sender, clock, "online"))

    def send(self, message: Message) -> None:
        if message.type in self._types:
            sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
            sys.stdout.buffer.flush()

    def send_numbered(self, kind: str, message: Message | None, if_crashed: Message | None) -> None:
        if message:
            self.send(message)

    def take_commands(self, most: int) -> list[bytes]:
        return []

    def close(self, patience_s: float, is_hurried: Callable[[], bool]) -> None:
        self.send(status_message(self._config, self._sender, self._clock, "stopped"))

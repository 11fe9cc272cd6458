"""What stands in for the uplink when the config has no `mqtt` section."""

import sys
from collections import Counter, deque
from collections.abc import Callable

import msgspec

from edge_uatr.config import Config
from edge_uatr.core.messages import Alarm, Message, Passage
from edge_uatr.node.presence import MakeStatus


class Printer:
    """Writes each message to standard output as one line of JSON."""

    is_connected = is_working = True
    connections = 0

    def __init__(self, config: Config, make_status: MakeStatus) -> None:
        self.commands: deque[bytes] = deque()
        self.waiting: Counter[str] = Counter()
        self._types, self._make_status = config.link.types | {"status"}, make_status
        self.send(make_status("online"))

    def send(self, message: Message, if_crashed: Passage | None = None) -> None:
        if message.type in self._types:
            sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
            sys.stdout.buffer.flush()

    def update_open_passage(self, if_crashed: Passage) -> None:
        """Printed messages have no next start to reach."""

    def health(self) -> None:
        return None

    def alarms(self) -> dict[Alarm, str]:
        return {}

    def close(self, patience_s: float, hurried: Callable[[], bool]) -> None:
        self.send(self._make_status("stopped"))

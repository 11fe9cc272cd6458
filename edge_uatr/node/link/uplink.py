"""The link to a broker. The work is done on another thread, so that neither disk nor network holds up the audio."""

import math
import threading
from collections import Counter
from collections.abc import Callable
from copy import replace

from edge_uatr.core.messages import Message
from edge_uatr.core.messages.builder import Sender
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.interface import LinkStatus
from edge_uatr.node.link.items import Close, Item, NumberedUpdate, outgoing
from edge_uatr.node.link.mailbox import Mailbox
from edge_uatr.node.link.worker import LinkWorker

STUCK_S = 60.0
"""The link thread counts as hung once it has not updated its status for this long."""
HURRIED_S = 2.0
"""A node that has been told to stop or restart goes on delivering for at most this long."""


class Uplink:
    """The main thread's end of the `Link`, which shares only a `Mailbox` and a `LinkStatus` with the link thread."""

    def __init__(self, config: Config, sender: Sender, clock: Clock) -> None:
        assert config.mqtt
        config.mqtt.check_files()
        self._types, self._clock, self._mailbox = config.link.types, clock, Mailbox()
        self._dropped: Counter[str] = Counter()
        self._worker = LinkWorker(config, sender, clock, self._mailbox)
        self._thread = threading.Thread(target=self._worker.run, name="link", daemon=True)
        self._thread.start()

    @property
    def status(self) -> LinkStatus:
        """The link thread's latest status. Messages that did not fit the mailbox are added to those that were shed."""
        status = self._worker.status
        if not (self._dropped and status.outbox):
            return status
        shed = dict(self._dropped + Counter(status.outbox.shed))
        return status._replace(outbox=replace(status.outbox, shed=shed))

    @property
    def is_working(self) -> bool:
        return self._thread.is_alive() and self._clock.monotonic_s() - self._worker.status.as_of_s < STUCK_S

    def send(self, message: Message) -> None:
        if message.type in self._types and not self._put(outgoing(message, self._clock)):
            self._dropped[message.type] += 1

    def send_numbered(self, kind: str, message: Message | None, if_crashed: Message | None) -> None:
        if kind in self._types:
            both = (outgoing(each, self._clock) if each else None for each in (message, if_crashed))
            if not self._put(NumberedUpdate(kind, *both)) and message:
                self._dropped[kind] += 1

    def take_commands(self, most: int) -> list[bytes]:
        return self._mailbox.take_commands(most)

    def close(self, patience_s: float, is_hurried: Callable[[], bool]) -> None:
        self._put(Close(patience_s, math.inf))
        while self.is_working and not is_hurried():
            self._thread.join(0.1)
        self._put(Close(patience_s, self._clock.monotonic_s() + HURRIED_S))
        while self.is_working:
            self._thread.join(0.1)

    def _put(self, item: Item) -> bool:
        return self._mailbox.put(item, STUCK_S if self.is_working else 0)

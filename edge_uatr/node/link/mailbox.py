"""The queues between the main thread and the link thread."""

import queue
import select
import socket
from collections import deque
from contextlib import suppress

from edge_uatr.node.link.items import Item

MOST_ITEMS = 1000
"""Once this many items wait for the link thread, `put` blocks."""
MOST_COMMAND_BYTES = 20_000_000
"""Once the waiting commands hold this many bytes, no more are taken."""


class Mailbox:
    """Items go to the link thread, and commands come back. Both queues are bounded."""

    def __init__(self) -> None:
        self.wake_socket, self._waker = socket.socketpair()
        """`wake_socket` turns readable to wake the link thread, which waits on that socket and the broker at once."""
        self._items: queue.Queue[Item] = queue.Queue(MOST_ITEMS)
        self._commands: deque[bytes] = deque()

    def put(self, item: Item, timeout_s: float) -> bool:
        """Queue an item for the link thread. Return False if there is still no room after `timeout_s`."""
        try:
            self._items.put(item, timeout=timeout_s)
        except queue.Full:
            return False
        self.wake_link_thread()
        return True

    def take_items(self) -> list[Item]:
        with suppress(BlockingIOError):
            self.wake_socket.recv(65_536, socket.MSG_DONTWAIT)
        return [self._items.get() for _ in range(self._items.qsize())]

    def wake_link_thread(self) -> None:
        with suppress(BlockingIOError):
            self._waker.send(b"!", socket.MSG_DONTWAIT)

    def wait(self, timeout_s: float) -> None:
        select.select([self.wake_socket], [], [], timeout_s)

    def put_command(self, payload: bytes) -> bool:
        """Queue a command's payload for the main thread. Return False if there is no room."""
        if has_room := sum(map(len, self._commands.copy())) < MOST_COMMAND_BYTES:
            self._commands.append(payload or b" ")
        return has_room

    def take_commands(self, most: int) -> list[bytes]:
        return [self._commands.popleft() for _ in range(min(most, len(self._commands)))]

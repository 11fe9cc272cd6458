"""A link to a broker that can fail in the ways that real ones do."""

import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress

CONNECT, PUBLISH, PUBACK = 1, 3, 4
QUOTA_EXCEEDED = 0x97


class Link:
    """A relay that counts bytes.

    While `swallowing`, it takes data and passes nothing on. `pause_s` slows it to 4 kB in that time. Each connection
    dies once the client has sent `lifetime_bytes`. Without TLS, it can also act as a broker would: `drops_5` hangs up
    on so many MQTT 5 greetings, and `quota` is how many publishes it takes in a second.
    """

    def __init__(self, broker):
        self.bytes = self.reads = self.connections = self.over_quota = self.drops_5 = 0
        self.swallowing, self.pause_s, self.lifetime_bytes, self.quota = False, 0, None, None
        self._port, self._server = broker.port, socket.create_server(("127.0.0.1", 0))
        self.url = broker.url.replace(str(broker.port), str(self._server.getsockname()[1]))
        self._open, self._published_s = [], deque()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._open:
            with suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._open.append(near := self._server.accept()[0])
                self.connections += 1
                threading.Thread(target=self._relay, args=[near], daemon=True).start()

    def _relay(self, near):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self._port)) as far:
            is_broken, sent, unparsed = False, 0, bytearray()
            while data := (source := select.select([near, far], [], [])[0][0]).recv(4096):
                self.bytes, self.reads = self.bytes + len(data), self.reads + 1
                if source is near:
                    if not sent and self.drops_5 and b"MQTT\x05" in data:
                        self.drops_5 -= 1
                        return
                    if (sent := sent + len(data)) > (self.lifetime_bytes or sent):
                        return
                    if self.quota:
                        unparsed += data
                        data = b"".join(p for p, body in _packets(unparsed) if self._is_within_quota(p, body, near))
                if not (is_broken := is_broken or self.swallowing):
                    time.sleep(self.pause_s)
                    (far if source is near else near).sendall(data)

    def _is_within_quota(self, packet, body, client):
        if packet[0] >> 4 != PUBLISH:
            return True
        while self._published_s and self._published_s[0] < time.monotonic() - 1:
            self._published_s.popleft()
        if len(self._published_s) < self.quota:
            self._published_s.append(time.monotonic())
            return True
        self.over_quota += 1
        client.sendall(bytes([PUBACK << 4, 3, *body[2 + int.from_bytes(body[:2]) :][:2], QUOTA_EXCEEDED]))
        return False


def _packets(unparsed):
    """Takes each whole MQTT packet out, and gives it with its body."""
    while last := next((at for at in range(1, min(5, len(unparsed))) if unparsed[at] < 128), None):
        size = last + 1 + sum((byte & 127) << 7 * place for place, byte in enumerate(unparsed[1 : last + 1]))
        if size > len(unparsed):
            return
        packet = bytes(unparsed[:size])
        del unparsed[:size]
        yield packet, packet[last + 1 :]

"""Receiving live AIS feeds over TCP or UDP."""

import math
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from urllib.parse import urlsplit

from edge_uatr.ais import nmea
from edge_uatr.ais.report import Report
from edge_uatr.ais.sources import Source
from edge_uatr.common.errors import UatrError
from edge_uatr.fleet.history.chore import Chore

LONGEST_LINE = 4096
SILENT_S = 300.0
"""A feed that has brought nothing for this long counts as failed, because a TCP connection may be half open."""
AHEAD_S = 3600.0
"""A report that is dated this far in the future, or further, counts as a bad line."""
RECONNECT_S = 2.0


class Feed(Chore):
    """A thread that reads one feed, and queues each AIS report with the feed's name.

    A report that has no time of its own is given the time of its arrival.
    """

    def __init__(self, url: str, queue: deque[tuple[str, Report]], stopping: threading.Event) -> None:
        try:
            parts = urlsplit(url)
            self._is_tcp, self._address = parts.scheme == "tcp", (parts.hostname or "", parts.port or 0)
            if parts.scheme not in ("tcp", "udp") or not all(self._address) or parts.username or parts.path.strip("/"):
                raise ValueError
            self._address[0].encode("idna")
        except ValueError:
            raise UatrError("--ais takes a log file, tcp://HOST:PORT or udp://HOST:PORT.") from None
        super().__init__(f"AIS from {url}", stopping)
        self.source, self._queue = Source(url, is_log=False), queue
        self._listener = None if self._is_tcp else self._listen()

    def turn(self) -> float:
        try:
            for report in self.source.counted(self._reports()):
                self._queue.append((self.source.name, report))
        except OSError as error:
            self.failed(f"{error.strerror or error}.")
        return RECONNECT_S

    def _reports(self) -> Iterator[Report]:
        for report in nmea.reports(self._lines(), self._count_bad_line):
            if math.isnan(report.time):
                yield report._replace(time=time.time())
            elif report.time < time.time() + AHEAD_S:
                yield report
            else:
                self._count_bad_line(0)

    def _count_bad_line(self, _: int) -> None:
        self.source.bad_lines += 1

    def _listen(self) -> socket.socket:
        listener = socket.socket(socket.AF_INET6 if ":" in self._address[0] else socket.AF_INET, socket.SOCK_DGRAM)
        try:
            listener.bind(self._address)
        except OSError as error:
            listener.close()
            raise UatrError(
                f"cannot listen for {self.name}: {error.strerror}. Give an address of this machine."
            ) from error
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 21)
        listener.settimeout(SILENT_S)
        return listener

    def _lines(self) -> Iterator[str]:
        while self._listener:
            yield from self._listener.recv(65_536).decode("latin-1").splitlines()
            self.problem = None
        with socket.create_connection(self._address, SILENT_S) as sock, sock.makefile(encoding="latin-1") as stream:
            while line := stream.readline(LONGEST_LINE):
                self.problem = None
                yield line
        raise OSError("it closed the connection")

"""The fleet process: its subscribers, its history and its web server."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_uatr.common.errors import UatrError
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.subscriber import SESSIONS, Subscriber
from edge_uatr.fleet.web.server import WebServer
from edge_uatr.mqtt.broker import Broker


class Fleet:
    """Runs each part on a thread of its own."""

    def __init__(self, broker: Broker, history: FleetHistory, listener: socket.socket) -> None:
        self._history = history
        self._subscribers = [Subscriber(broker, history, name) for name in SESSIONS]
        self._web = WebServer(history, listener, self.problem)
        self.url = self._web.url
        self._threads = [*self._subscribers, threading.Thread(target=self._web.run, daemon=True)]
        for thread in self._threads:
            thread.start()

    @property
    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def problem(self) -> str | None:
        return next((subscriber.problem for subscriber in self._subscribers if subscriber.problem), None)

    def stop(self) -> None:
        self._web.stop()
        for subscriber in self._subscribers:
            subscriber.stopping.set()
        for thread in self._threads:
            thread.join(3)
        self._history.close()


@contextmanager
def serving(broker: Broker, db_path: Path, host: str, port: int) -> Iterator[Fleet]:
    """Subscribe, and serve the page, in the background."""
    broker.check_files()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UatrError(f"cannot serve on {host} port {port}: {error.strerror}. Choose another --port.") from error
    with listener:
        fleet = Fleet(broker, FleetHistory(db_path), listener)
        try:
            yield fleet
        finally:
            fleet.stop()

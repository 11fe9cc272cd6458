"""The fleet process, which runs the broker subscriptions, the history, AIS matching, alerts and the web server."""

import logging
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from edge_uatr.common.defaults import FLEET_CLIPS_MB
from edge_uatr.common.errors import UatrError, did_you_mean
from edge_uatr.fleet.ais.feeds import Feed
from edge_uatr.fleet.ais.matcher import Matcher
from edge_uatr.fleet.alerts.destinations import Destination
from edge_uatr.fleet.alerts.notifier import AlertFinder, Notifier
from edge_uatr.fleet.alerts.type_watcher import TypeWatcher
from edge_uatr.fleet.history.checkpoints import Checkpointer
from edge_uatr.fleet.history.chore import Chore
from edge_uatr.fleet.history.intake import Intake
from edge_uatr.fleet.history.nodes import last_heard
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.receiving.resend import Resender
from edge_uatr.fleet.receiving.subscriber import SESSIONS, Subscriber
from edge_uatr.fleet.views import passages
from edge_uatr.fleet.web.server import Access, WebServer
from edge_uatr.fleet.web.state import FleetState
from edge_uatr.mqtt.broker import Broker

STOP_S = 3.0
"""When the fleet stops, it waits this long in all for its threads to end."""

log = logging.getLogger(__name__)


class FleetSettings(NamedTuple):
    """The options with which the operator started the fleet."""

    broker: Broker | None
    """Without a broker, the fleet only shows and matches what its history already holds."""
    db: Path
    access: Access = Access()
    ais: Sequence[str] = ()
    """Each source of AIS is the path of a log file or the URL of a live feed."""
    destinations: Sequence[Destination] = ()
    alerted_types: Sequence[str] = ()
    clips_mb: float = FLEET_CLIPS_MB


class Fleet:
    """The running fleet. Each of its parts runs on a thread of its own."""

    def __init__(self, settings: FleetSettings, history: FleetHistory, listener: socket.socket) -> None:
        self._stopping = stopping = threading.Event()
        broker, intake = settings.broker, Intake(history, settings.clips_mb)
        self._last_heard = history.read(last_heard)
        self._subscribers: dict[str, Subscriber] = {}
        self._chores: list[Chore] = [Checkpointer(history.path, stopping), TypeWatcher(history, stopping)]
        if broker:
            client_id = broker.client_id or str(history.client_id)
            for name in SESSIONS:
                self._subscribers[name] = Subscriber(name, broker, client_id, intake, self._last_heard, stopping)
            self._chores.append(Resender(broker, client_id, history, stopping))

        logs = [Path(source) for source in settings.ais if "://" not in source]
        if absent := next((path for path in logs if not path.is_file()), None):
            raise UatrError(
                f"the AIS log {absent} does not exist. --ais takes a file, tcp://HOST:PORT or udp://HOST:PORT."
            )
        matcher = Matcher(logs, history, stopping)
        feeds = [Feed(url, matcher.queue, stopping) for url in dict.fromkeys(settings.ais) if "://" in url]
        matcher.feeds = [feed.source for feed in feeds]
        self._chores += [matcher, *feeds]

        ais = (lambda: matcher.live_reports), (lambda: matcher.sources)
        state = FleetState(history, intake.counts, self._heard_until, self._problem, self._problems, *ais)
        self._web = WebServer(state, listener, settings.access)
        self.url, self.url_with_token = self._web.url, self._web.url_with_token
        _warn_of_unknown_types(settings.alerted_types, history)
        if settings.destinations:
            self._chores += [
                Notifier(destination, history, self.url, stopping) for destination in settings.destinations
            ]
            self._chores.append(AlertFinder(history, settings.alerted_types, self._heard_until, stopping))

        self._threads = [
            *self._subscribers.values(),
            *self._chores,
            threading.Thread(target=self._web.run, daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    @property
    def is_receiving(self) -> bool:
        return not self._problem()

    def stop(self) -> None:
        self._web.stop()
        self._stopping.set()
        deadline_s = time.monotonic() + STOP_S
        for thread in self._threads:
            if not isinstance(thread, Feed):  # A feed may be blocked on its socket, and has nothing to save.
                thread.join(max(0, deadline_s - time.monotonic()))

    def _heard_until(self) -> float:
        """Return the time up to which the fleet has been receiving, so that a silent node is itself at fault."""
        return self._subscribers["news"].heard_until if self._subscribers else self._last_heard

    def _problem(self) -> str | None:
        """Return why the fleet is not receiving from the broker, or None."""
        if not self._subscribers and self._last_heard:
            return "the fleet was started without --broker."
        return next((subscriber.problem for subscriber in self._subscribers.values() if subscriber.problem), None)

    def _problems(self) -> list[str]:
        """Return a sentence for each background chore that is failing."""
        return [f"Trouble with {chore.name}: {chore.problem}" for chore in self._chores if chore.problem]


def _warn_of_unknown_types(types: Sequence[str], history: FleetHistory) -> None:
    known = history.read(passages.possible_labels)
    for name in types:
        if name not in known:
            log.warning('No model is known to call a ship "%s". %s', name, did_you_mean(name, known))


@contextmanager
def serving(settings: FleetSettings) -> Iterator[Fleet]:
    """Run the fleet on background threads until the `with` block ends."""
    if settings.broker:
        settings.broker.check_files()
    host, port = settings.access.host, settings.access.port
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UatrError(f"cannot serve on {host} port {port}: {error.strerror}. Choose another --port.") from error
    with listener, closing(FleetHistory(settings.db)) as history:
        fleet = Fleet(settings, history, listener)
        try:
            yield fleet
        finally:
            fleet.stop()

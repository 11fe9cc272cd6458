"""The read-only page, its data, the exports and /metrics."""

import socket
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from edge_uatr.broker import Broker, is_loopback
from edge_uatr.errors import UatrError
from edge_uatr.fleet import export, views
from edge_uatr.fleet.metrics import FleetCollector
from edge_uatr.fleet.state import HOUR_S, History
from edge_uatr.fleet.subscriber import SESSIONS, Subscriber

MOST_HOURS = 24 * 366 * 50
HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
]


@contextmanager
def serving(broker: Broker, db_path: Path, host: str, port: int) -> Iterator["Fleet"]:
    """Subscribe, and serve the page, in the background."""
    broker.check_files()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UatrError(f"cannot serve on {host} port {port}: {error.strerror}. Choose another --port.") from error
    with listener:
        fleet = Fleet(broker, History(db_path), listener)
        try:
            yield fleet
        finally:
            fleet.stop()


class Fleet:
    def __init__(self, broker: Broker, history: History, listener: socket.socket) -> None:
        host, port = listener.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        self._history = history
        self._subscribers = [Subscriber(broker, history, name, kinds) for name, kinds in SESSIONS.items()]
        routes = [
            Route("/api/overview", self._overview),
            Route("/passages.csv", lambda request: self._csv(request, export.passages)),
            Route("/days.csv", lambda request: self._csv(request, export.days)),
            Route("/metrics", self._metrics),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
        # Otherwise any web site could read a page on loopback, by pointing a name of its own at it.
        hosts = ["localhost", host, f"[{host}]"] if is_loopback(host) else ["*"]
        middleware = [
            Middleware(TrustedHostMiddleware, allowed_hosts=hosts),
            Middleware(GZipMiddleware, compresslevel=1),
        ]
        app = Starlette(routes=routes, middleware=middleware)
        config = uvicorn.Config(app, log_level="warning", headers=HEADERS, ws="none", timeout_graceful_shutdown=2)
        self._server = uvicorn.Server(config)
        self._threads = [*self._subscribers, threading.Thread(target=self._server.run, args=[[listener]], daemon=True)]
        for thread in self._threads:
            thread.start()

    @property
    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    @property
    def problem(self) -> str | None:
        return next((subscriber.problem for subscriber in self._subscribers if subscriber.problem), None)

    def stop(self) -> None:
        self._server.should_exit = True
        for subscriber in self._subscribers:
            subscriber.stopping.set()
        for thread in self._threads:
            thread.join(3)
        self._history.close()

    def _overview(self, request: Request) -> Response:
        query = request.query_params
        with self._history.reading() as db:
            page = views.overview(db, time.time(), _hours(request, 24), query.get("search", ""), query.get("node", ""))
        return Response(msgspec.json.encode(page | {"problem": self.problem}), media_type="application/json")

    def _csv(
        self, request: Request, table: Callable[[sqlite3.Connection, str, float], Iterator[export.Row]]
    ) -> Response:
        since = max(0, time.time() - HOUR_S * _hours(request, MOST_HOURS)) if "hours" in request.query_params else 0

        def lines() -> Iterator[str]:
            with self._history.reading() as db:
                yield from export.as_csv(table(db, request.query_params.get("node", ""), since))

        return StreamingResponse(lines(), media_type="text/csv", headers={"Content-Disposition": "attachment"})

    def _metrics(self, _: Request) -> Response:
        collector = FleetCollector(self._history, lambda: not self.problem)
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _hours(request: Request, default: int) -> int:
    try:
        hours = int(request.query_params.get("hours", default))
    except ValueError:
        hours = 0
    if not 1 <= hours <= MOST_HOURS:
        raise HTTPException(400, f"hours is a whole number from 1 to {MOST_HOURS}.")
    return hours

"""The read-only page, its data, the exports and /metrics."""

import socket
import sqlite3
import time
from collections.abc import Callable, Iterator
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

from edge_uatr.core.days import Row
from edge_uatr.fleet.history import export, views
from edge_uatr.fleet.history.store import HOUR_S, FleetHistory
from edge_uatr.fleet.web.metrics import FleetCollector
from edge_uatr.mqtt.broker import is_loopback

MOST_HOURS = 24 * 366 * 50
HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
]


class WebServer:
    """Serves the history on `listener`. `problem` says why the fleet is not receiving, if it is not."""

    def __init__(self, history: FleetHistory, listener: socket.socket, problem: Callable[[], str | None]) -> None:
        host, port = listener.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        self._history, self._listener, self._problem = history, listener, problem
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

    def run(self) -> None:
        self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True

    def _overview(self, request: Request) -> Response:
        query = request.query_params
        with self._history.reading() as db:
            page = views.overview(db, time.time(), _hours(request, 24), query.get("search", ""), query.get("node", ""))
        return Response(msgspec.json.encode(page | {"problem": self._problem()}), media_type="application/json")

    def _csv(self, request: Request, table: Callable[[sqlite3.Connection, str, float], Iterator[Row]]) -> Response:
        since = max(0, time.time() - HOUR_S * _hours(request, MOST_HOURS)) if "hours" in request.query_params else 0

        def lines() -> Iterator[str]:
            with self._history.reading() as db:
                yield from export.as_csv(table(db, request.query_params.get("node", ""), since))

        return StreamingResponse(lines(), media_type="text/csv", headers={"Content-Disposition": "attachment"})

    def _metrics(self, _: Request) -> Response:
        collector = FleetCollector(self._history, lambda: not self._problem())
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _hours(request: Request, default: int) -> int:
    try:
        hours = int(request.query_params.get("hours", default))
    except ValueError:
        hours = 0
    if not 1 <= hours <= MOST_HOURS:
        raise HTTPException(400, f"hours is a whole number from 1 to {MOST_HOURS}.")
    return hours

"""The web server's routes: the pages, their data, the exports and /metrics."""

import itertools
import re
import socket
import sqlite3
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import msgspec
import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from edge_uatr.common.errors import UatrError
from edge_uatr.fleet.history import clips
from edge_uatr.fleet.views import export
from edge_uatr.fleet.views.overview import overview
from edge_uatr.fleet.views.selection import CARRIED, FILTERS, NotFoundError, Selection, select
from edge_uatr.fleet.views.sound import Sound
from edge_uatr.fleet.web import charts, live, long_spectrogram, sound
from edge_uatr.fleet.web.gate import Gate
from edge_uatr.fleet.web.metrics import FleetCollector
from edge_uatr.fleet.web.pages import PAGES, choices
from edge_uatr.fleet.web.state import FleetState, Moment
from edge_uatr.fleet.web.templating import templates
from edge_uatr.fleet.web.writes import Writes
from edge_uatr.mqtt.broker import is_loopback

HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; media-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
    ("Referrer-Policy", "same-origin"),
]
CLIP_FORMS: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "flac": ("audio/flac", bytes),
    "wav": ("audio/wav", sound.audible_wav),
    "png": ("image/png", partial(sound.spectrogram_png, highest_hz=charts.SPECTROGRAM_HZ)),
}
"""Each file type in which a clip is served has a media type, and a function that converts the stored FLAC."""

Table = Callable[[sqlite3.Connection, Selection, float], Iterator[str]]


class Access(NamedTuple):
    """Where the web server listens, the URL at which users reach it, and the password for writing."""

    host: str = "127.0.0.1"
    port: int = 0
    public_url: str | None = None
    password: str | None = None


class WebServer:
    """The fleet's web server. Every address in its pages is relative, so that a proxy may serve them under any path."""

    def __init__(self, state: FleetState, listener: socket.socket, access: Access) -> None:
        host, port = listener.getsockname()[:2]
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"{access.public_url.rstrip('/')}/" if access.public_url else f"http://{name}:{port}/"
        self._state, self._history, self._listener = state, state.history, listener
        public_host = urlsplit(self.url).hostname or ""
        self._gate = Gate(access.password, port)
        self.url_with_token = f"{self.url}?token={self._gate.token}" if self._gate.token else self.url
        writes = Writes(state.history, self._gate)
        routes = [
            Route("/", self._live),
            Route("/live", self._live_part),
            Route("/passage", writes.verdict_form, methods=["POST"]),
            Route("/retire", writes.retire_form, methods=["POST"]),
            *(Route(f"/{page}", partial(self._page, page)) for page in PAGES),
            *(Route(f"/clip.{form}", partial(self._clip, form)) for form in CLIP_FORMS),
            Route("/api/overview", self._overview),
            Route("/api/verdict", writes.verdict_json, methods=["POST"]),
            Route("/api/retire", writes.retire_json, methods=["POST"]),
            Route("/passages.csv", partial(self._csv, export.passages_csv, FILTERS)),
            Route("/days.csv", partial(self._csv, export.days_csv, FILTERS)),
            Route("/levels.csv", partial(self._csv, export.levels_csv, CARRIED)),
            Route("/levels.png", self._long_spectrogram),
            Route("/metrics", self._metrics),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        # Without a check of the host name, any web site could read the pages by pointing a name of its own at loopback.
        hosts = ["localhost", host, f"[{host}]", public_host] if is_loopback(host) else ["*"]
        middleware = [
            Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False),
            Middleware(GZipMiddleware, compresslevel=1),
        ]
        app = Starlette(routes=routes, middleware=middleware, exception_handlers={UatrError: self._explain})
        app.router.redirect_slashes = False
        options = {"ws": "none", "proxy_headers": False, "timeout_graceful_shutdown": 2}
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="warning", headers=HEADERS, **options))  # type: ignore[arg-type]

    def run(self) -> None:
        self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True

    def _select(self, request: Request, *parameters: str) -> Selection:
        return self._history.read(lambda db: select(db, request.query_params.multi_items(), parameters, time.time()))

    def _live(self, request: Request) -> Response:
        if "token" in request.query_params:
            return self._take_token(request)
        return HTMLResponse(templates.get_template("live.html").render(selection=self._select(request, *CARRIED)))

    def _page(self, name: str, request: Request) -> Response:
        if "token" in request.query_params:
            return self._take_token(request)
        selection = self._select(request, *PAGES[name].parameters)
        moment = Moment(time.time(), self._state.heard_until())
        context = self._history.read(lambda db: {"choices": choices(db)} | PAGES[name].context(db, selection, moment))
        shared = {"selection": selection, "key": self._gate.key_of(request), "error": None}
        return HTMLResponse(templates.get_template(f"{name}.html").render(shared | context))

    def _take_token(self, request: Request) -> Response:
        """Swap the token for a cookie, and redirect to the address without it, so that a shared link has no token."""
        rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        response = RedirectResponse(f".{request.url.path}?{rest}".rstrip("?"), 303)
        is_right = self._gate.token and self._gate.admits("", request.query_params["token"])
        return self._gate.give_key(response) if is_right else response

    def _overview_of(self, selection: Selection) -> dict[str, Any]:
        state = self._state
        page = self._history.read(lambda db: overview(db, time.time(), state.heard_until(), selection))
        notices = page["notices"] + state.problems()
        return page | {"problem": state.problem(), "notices": notices, "ais": state.ais_sources()}

    def _overview(self, request: Request) -> Response:
        page = self._overview_of(self._select(request, "node", "search", "hours"))
        return Response(msgspec.json.encode(page), media_type="application/json")

    def _live_part(self, request: Request) -> Response:
        page = self._overview_of(selection := self._select(request, "node", "search", "hours", "tz"))
        context = page | live.drawings(page, selection.zone)
        return HTMLResponse(templates.get_template("live_part.html").render(context, selection=selection))

    def _clip(self, form: str, request: Request) -> Response:
        given = self._select(request, "node", "name").given
        if not (flac := self._history.read(lambda db: clips.flac_of(db, given.get("node", ""), given.get("name", "")))):
            raise NotFoundError("there is no such clip.")
        media_type, convert = CLIP_FORMS[form]
        return Response(convert(flac), media_type=media_type)

    def _csv(self, table: Table, parameters: tuple[str, ...], request: Request) -> Response:
        selection = self._select(request, *parameters)

        def lines() -> Iterator[str]:
            with self._history.reading() as db:
                yield from table(db, selection, time.time())

        try:
            first = next(rest := lines())
        except sqlite3.DatabaseError:  # If the history was damaged, it has been salvaged by now.
            first = next(rest := lines())
        headers = {"Content-Disposition": f'attachment; filename="{_file_name(request.url.path[1:], selection)}"'}
        return StreamingResponse(itertools.chain([first], rest), media_type="text/csv", headers=headers)

    def _long_spectrogram(self, request: Request) -> Response:
        selection = self._select(request, "node", "from", "to")
        if not (selection.node and {"from", "to"} <= selection.given.keys()):
            raise UatrError("this picture needs the parameters node, from and to.")
        period = selection.node, selection.start, selection.end
        found = self._history.read(lambda db: Sound.of(db, *period, time.time()))
        return Response(long_spectrogram.png(found, selection.start, selection.end), media_type="image/png")

    def _metrics(self, _: Request) -> Response:
        return Response(generate_latest(FleetCollector(self._state)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def _explain(self, request: Request, error: Exception) -> Response:
        """Answer a request that failed with the error's message. A page keeps its form, with what was typed."""
        status, name = 404 if isinstance(error, NotFoundError) else 400, request.url.path[1:]
        if name not in ("", "live", *PAGES):
            return PlainTextResponse(str(error), status)
        context = {
            "error": str(error),
            "page": name,
            "is_write": request.method == "POST",
            "typed": Selection(dict(request.query_params)),
            "choices": self._history.read(choices),
        }
        return HTMLResponse(templates.get_template("error.html").render(context, selection=Selection()), status)


def _file_name(table: str, selection: Selection) -> str:
    """Return the name of a download, such as passages-buoy-07-2027-03-01-to-2027-03-31.csv."""
    last = selection.local(selection.end - 1 if "to" in selection.given else time.time())
    first = f"{selection.local(selection.start):%Y-%m-%d}-" if selection.start else ""
    node = re.sub(r"[^A-Za-z0-9.-]", "_", selection.node or "fleet")
    return f"{table.removesuffix('.csv')}-{node}-{first}to-{last:%Y-%m-%d}.csv"

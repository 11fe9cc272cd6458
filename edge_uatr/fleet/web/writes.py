"""The two things that the operator can change: a passage's verdict, and whether a node is retired."""

import hmac
import sqlite3
import threading
import time
from collections.abc import Callable

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from edge_uatr.common.errors import UatrError
from edge_uatr.core.manifest import BACKGROUND, FAULT, label_name
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views.selection import NO_SHIP, UNJUDGED, NotFoundError
from edge_uatr.mqtt.broker import is_loopback

MOST_BYTES = 4096
WRONG_PASSWORD_S = 1.0
PROXY_HEADERS = {"forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"}


class _Write(msgspec.Struct, forbid_unknown_fields=True):
    node: str
    id: str = ""
    verdict: str | None = None
    retired: bool = True
    password: str = ""


class Writes:
    """`is_shared` means that the page is known to be reached from beyond this machine."""

    def __init__(self, history: FleetHistory, password: str | None, is_shared: bool) -> None:
        self._history, self._password, self._is_shared = history, password, is_shared
        self._guessing = threading.Lock()

    async def verdict(self, request: Request) -> Response:
        return await self._write(request, _set_verdict)

    async def retire(self, request: Request) -> Response:
        return await self._write(request, _retire)

    async def _write(self, request: Request, work: Callable[[sqlite3.Connection, _Write], int]) -> Response:
        # Another site's page can post JSON only if we consent, and we never do.
        is_json = request.headers.get("content-type", "").partition(";")[0] == "application/json"
        if not is_json or request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise HTTPException(403, "only this page may write, and only JSON.")
        if not 0 < int(request.headers.get("content-length", 0)) <= MOST_BYTES:
            raise HTTPException(413, f"a request has a stated length of up to {MOST_BYTES} bytes.")
        try:
            write = msgspec.json.decode(await request.body(), type=_Write)
        except (ValueError, RecursionError) as error:
            raise UatrError(f"{error}.") from None
        await run_in_threadpool(self._admit, request, write.password)
        if not await run_in_threadpool(self._history.write, lambda db: work(db, write)):
            raise NotFoundError("there is no such node or passage.")
        return Response(status_code=204)

    def _admit(self, request: Request, password: str) -> None:
        if not self._password:
            is_local = request.client and is_loopback(request.client.host) and is_loopback(request.url.hostname or "")
            if self._is_shared or not is_local or PROXY_HEADERS & set(request.headers):
                raise HTTPException(
                    403, "beyond this machine, writing needs a password. Give fleet --web-password-file."
                )
            return
        if not password:
            raise HTTPException(401, "this needs the password.")
        with self._guessing:
            if not hmac.compare_digest(password.encode(), self._password.encode()):
                time.sleep(WRONG_PASSWORD_S)
                raise HTTPException(401, "that is not the password.")


def _set_verdict(db: sqlite3.Connection, write: _Write) -> int:
    """A blank one takes the verdict back."""
    verdict = label_name(write.verdict or "")
    verdict = NO_SHIP if verdict == BACKGROUND else verdict
    if (
        len(verdict) > 32
        or not verdict.isprintable()
        or verdict in (FAULT, UNJUDGED)
        or not (verdict or "a")[0].isalnum()
    ):
        raise UatrError(f'a label starts with a letter or a digit, has up to 32 characters, and is not "{FAULT}".')
    update = "UPDATE passages SET verdict = ? WHERE (node, id) = (?, ?)"
    return db.execute(update, (verdict or None, write.node, write.id)).rowcount


def _retire(db: sqlite3.Connection, write: _Write) -> int:
    update = "UPDATE nodes SET retired = ? WHERE node = ?"
    return db.execute(update, (time.time() if write.retired else None, write.node)).rowcount

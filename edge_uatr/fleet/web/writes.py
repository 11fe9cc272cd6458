"""The two things that the operator can change: a passage's verdict, and whether a node is retired.

The pages post plain forms, and the browser is redirected only once the change is on the disk. Scripts post JSON.
"""

import sqlite3
import time
from collections.abc import Callable
from urllib.parse import parse_qsl, urlencode

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from edge_uatr.common.errors import UatrError
from edge_uatr.core.manifest import BACKGROUND, FAULT, label_name
from edge_uatr.fleet.history import nodes
from edge_uatr.fleet.history.passages import finding, writing
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views import passages
from edge_uatr.fleet.views.selection import CARRIED, NO_SHIP, UNJUDGED, NotFoundError, Selection, select
from edge_uatr.fleet.web import review
from edge_uatr.fleet.web.gate import Gate
from edge_uatr.fleet.web.templating import passage_query, templates

MOST_BYTES = 4096
"""A request's body may be at most this long."""
LONGEST_LABEL = 32

Fields = dict[str, str]
FormWork = Callable[[sqlite3.Connection, Selection, Fields], str]
"""A form's function makes the change, and returns the address of the page to go on to."""


class _Json(msgspec.Struct, forbid_unknown_fields=True):
    node: str
    id: str = ""
    verdict: str | None = None
    retired: bool = True
    password: str = ""
    token: str = ""


class Writes:
    """The handlers of every request that changes the history."""

    def __init__(self, history: FleetHistory, gate: Gate) -> None:
        self._history, self._gate = history, gate

    async def verdict_form(self, request: Request) -> Response:
        return await run_in_threadpool(self._form, request, await _body(request), review.PARAMETERS, _judge_and_go_on)

    async def retire_form(self, request: Request) -> Response:
        return await run_in_threadpool(self._form, request, await _body(request), CARRIED, _retire_and_go_back)

    async def verdict_json(self, request: Request) -> Response:
        return await self._json(request, lambda db, sent: _judge(db, sent.node, sent.id, sent.verdict or None))

    async def retire_json(self, request: Request) -> Response:
        return await self._json(request, lambda db, sent: _retire(db, sent.node, sent.retired))

    def _form(self, request: Request, body: bytes, parameters: tuple[str, ...], work: FormWork) -> Response:
        fields = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
        key, secret = fields.pop("key", ""), fields.pop("secret", "")
        if not self._gate.admits(key, secret):
            context = {"fields": fields, "is_token": bool(self._gate.token), "was_wrong": bool(secret)}
            return HTMLResponse(templates.get_template("secret.html").render(context, selection=Selection()), 403)
        given = request.query_params.multi_items()
        following = self._write(lambda db: work(db, select(db, given, parameters, time.time()), fields))
        return self._gate.give_key(RedirectResponse(following, 303))

    async def _json(self, request: Request, work: Callable[[sqlite3.Connection, _Json], None]) -> Response:
        # Another site's page can post JSON only with CORS, which this server never allows. So the cookie is enough.
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            raise HTTPException(403, "this address takes only JSON.")
        try:
            sent = msgspec.json.decode(await _body(request), type=_Json)
        except (ValueError, RecursionError) as error:
            raise UatrError(f"{error}.") from None
        secret = sent.password or sent.token or request.query_params.get("token", "")
        if not await run_in_threadpool(self._gate.admits, self._gate.key_of(request), secret):
            if self._gate.token:
                raise HTTPException(403, "writing needs the token that the fleet printed when it started.")
            raise HTTPException(401, "writing needs the password.")
        await run_in_threadpool(self._write, lambda db: work(db, sent))
        return Response(status_code=204)

    def _write[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return self._history.write(work)
        except sqlite3.Error as error:
            raise UatrError(f"the history cannot be written: {error}.") from error


async def _body(request: Request) -> bytes:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise HTTPException(403, "another site's page may not write here.")
    if not 0 < int(request.headers.get("content-length", 0)) <= MOST_BYTES:
        raise HTTPException(413, f"a request must have a stated length of up to {MOST_BYTES} bytes.")
    return await request.body()


def _judge_and_go_on(db: sqlite3.Connection, selection: Selection, fields: Fields) -> str:
    node, passage_id, now = selection.node, selection.given.get("id", ""), time.time()
    among = review.among(selection, now)
    _judge(db, node, passage_id, None if "take_back" in fields else fields.get("verdict", ""))
    own, saved = passage_query(among, node, passage_id), urlencode({"saved": f"{passage_id} {node}"})
    if "take_back" in fields:
        return f"passage?{own}"
    older = finding.neighbour(db, among.passages, passages.one(db, node, passage_id, now).stored, is_older=True)
    return f"passage?{passage_query(among, *older)}&{saved}" if older else f"end?{own}&{saved}"


def _retire_and_go_back(db: sqlite3.Connection, selection: Selection, fields: Fields) -> str:
    _retire(db, selection.node, fields.get("retired") == "yes")
    return f"./?{selection.query(*CARRIED)}"


def _judge(db: sqlite3.Connection, node: str, passage_id: str, typed: str | None) -> None:
    """Check and store the verdict that the operator typed. If `typed` is None, remove the passage's verdict."""
    verdict = None if typed is None else label_name(typed)
    if verdict is not None and not (verdict[:1].isalnum() and verdict.isprintable() and len(verdict) <= LONGEST_LABEL):
        raise UatrError(f"a label must start with a letter or a digit, and have up to {LONGEST_LABEL} characters.")
    if verdict in (FAULT, UNJUDGED):
        raise UatrError(f'"{verdict}" has a meaning of its own, and cannot be a label.')
    if not writing.give_verdict(db, node, passage_id, NO_SHIP if verdict == BACKGROUND else verdict, time.time()):
        raise NotFoundError("there is no such passage.")


def _retire(db: sqlite3.Connection, node: str, is_retired: bool) -> None:
    if not nodes.retire(db, node, time.time() if is_retired else None):
        raise NotFoundError("there is no such node.")

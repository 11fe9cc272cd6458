"""Where alerts go. A destination's URL holds secrets, so it is known only by its line and a hash."""

import hashlib
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import apprise

from edge_uatr.common.errors import UatrError

MOST_BYTES = 100_000


class Destination(NamedTuple):
    """`send` takes a title and a body, and returns whether they were accepted."""

    name: str
    hash: str
    send: Callable[[str, str], bool]


def read_destinations(path: Path) -> list[Destination]:
    for chatty in ("apprise", "urllib3"):  # Their messages quote URLs.
        logging.getLogger(chatty).setLevel(logging.CRITICAL + 1)
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UatrError(f"{path} is over the limit of {MOST_BYTES // 1000} kB.")
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise UatrError(f"{path} is not UTF-8 text. Save it so.") from None
    found = {}
    for number, url in enumerate(lines, 1):
        if url and not url.startswith("#"):
            if not (services := apprise.Apprise()).add(url):
                raise UatrError(
                    f"{path}, line {number}: this is no URL that Apprise knows, such as mailto:// or ntfy://."
                )
            name, digest = f"line {number} of {path.name}", hashlib.sha256(url.encode()).hexdigest()[:16]
            found[url] = Destination(name, digest, partial(_send, services))
    if not found:
        raise UatrError(f"{path} holds no Apprise URL. Write one to a line.")
    return list(found.values())


def _send(services: apprise.Apprise, title: str, body: str) -> bool:
    return bool(services.notify(body, title, body_format=apprise.NotifyFormat.TEXT))

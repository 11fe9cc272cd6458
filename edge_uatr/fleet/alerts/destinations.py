"""The destinations that alerts are sent to, which are read from a file of Apprise URLs.

A URL holds secrets, so a destination is identified only by its line in the file and by a hash.
"""

import copy
import hashlib
import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import apprise

from edge_uatr.common.errors import UatrError

MOST_BYTES = 100_000
"""The file of URLs may be at most this large."""
ANSWER_WITHIN_S = 60.0
"""A service has this long to answer.

With Apprise's default of 4 s, a slow service that already had the alert would be sent it again.
"""
TARGET_LISTS = "targets", "topics", "channels"
"""Nearly all of Apprise's services keep their recipients in an attribute with one of these names."""


class Destination(NamedTuple):
    """One recipient of alerts. `send` takes a title and a body, and returns whether they were accepted."""

    name: str
    hash: str
    send: Callable[[str, str], bool]
    most_characters: int
    """This is the service's limit on the length of a title and a body together."""


def read_destinations(path: Path) -> list[Destination]:
    for chatty in ("apprise", "urllib3"):  # These libraries log URLs, which hold secrets.
        logging.getLogger(chatty).setLevel(logging.CRITICAL + 1)
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UatrError(f"{path} is over the limit of {MOST_BYTES // 1000} kB.")
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise UatrError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    found: dict[str, Destination] = {}
    for number, url in enumerate(lines, 1):
        if url and not url.startswith("#"):
            if not (services := apprise.Apprise()).add(url):
                raise UatrError(
                    f"{path}, line {number}: this is not a URL that Apprise knows, such as mailto:// or ntfy://."
                )
            found |= {each.hash: each for each in _destinations(services, url, f"line {number} of {path.name}")}
    if not found:
        raise UatrError(f"{path} holds no Apprise URL. Write one URL on each line.")
    return list(found.values())


def _destinations(services: apprise.Apprise, url: str, line: str) -> Iterator[Destination]:
    """Yield a destination for each of a URL's recipients.

    They are kept apart because Apprise reports only whether all of them accepted a message.
    """
    singles = [single for service in services for single in _one_for_each_target(service, line)]
    for number, service in enumerate(singles, 1):
        if "rto=" not in url:
            service.socket_read_timeout = ANSWER_WITHIN_S
        name, key = (line, url) if len(singles) == 1 else (f"recipient {number} on {line}", f"{url} {number}")
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        yield Destination(name, digest, partial(_send, apprise.Apprise(service)), service.body_maxlen)


def _one_for_each_target(service: Any, line: str) -> Iterator[Any]:
    if len(service) == 1:
        yield service
        return
    if not (name := next((name for name in TARGET_LISTS if len(getattr(service, name, ())) == len(service)), None)):
        raise UatrError(f"{line} has several recipients, which cannot be told apart. Write a line for each.")
    for target in getattr(service, name):
        setattr(single := copy.copy(service), name, [target])
        yield single


def _send(services: apprise.Apprise, title: str, body: str) -> bool:
    return bool(services.notify(body, title, body_format=apprise.NotifyFormat.TEXT))

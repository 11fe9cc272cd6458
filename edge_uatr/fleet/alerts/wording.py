"""The title and body of a message, within a service's limit on their length."""

from collections.abc import Sequence
from typing import NamedTuple

from edge_uatr.common.spreadsheet import printable
from edge_uatr.fleet.history.alerts import Alert, Rank

MOST_LISTED = 15
SEPARATOR_CHARACTERS = 2
"""A service without titles puts the title and a line end before the body."""


class Words(NamedTuple):
    """One message, and how many of the alerts that were given it stands for."""

    title: str
    body: str
    covered: int


def single(alert: Alert, url: str, most_characters: int) -> Words:
    """If it is too long, its body gives way before its link does."""
    title, link = _plain(alert.title)[: most_characters // 2], f"\n{url}{alert.path}"
    room = most_characters - len(title) - SEPARATOR_CHARACTERS
    return Words(title, (_plain(alert.body)[: max(0, room - len(link))] + link)[:room], 1)


def digest(alerts: Sequence[Alert], url: str, most_characters: int) -> Words:
    """List as many of the first alerts as fit. Nodes' troubles beyond those are summed up, but ships never are."""
    for listed in range(min(len(alerts), MOST_LISTED), 0, -1):
        lines, rest = [f"{_plain(alert.title)} {url}{alert.path}" for alert in alerts[:listed]], alerts[listed:]
        covered = len(alerts) if all(alert.rank == Rank.NODE for alert in rest) else listed
        if covered > listed:
            lines.append(f"And {len(rest)} more of nodes' troubles: {url}")
        title, body = f"{covered} alerts from the fleet", "\n".join(lines)
        if covered > 1 and len(title) + SEPARATOR_CHARACTERS + len(body) <= most_characters:
            return Words(title, body, covered)
    return single(alerts[0], url, most_characters)


def _plain(text: str) -> str:
    """A node's words must not become a chat service's mention or link."""
    return printable(text[:500]).translate(str.maketrans("<>[]", "()()")).replace("@", "@\N{ZERO WIDTH SPACE}")

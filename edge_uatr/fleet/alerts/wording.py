"""Wording alerts as the title and the body of a message, within a service's limit on their length."""

from collections.abc import Sequence
from typing import NamedTuple

from edge_uatr.common.spreadsheet import printable
from edge_uatr.fleet.history.alerts import Alert, Rank

MOST_LISTED = 15
"""A digest lists at most this many alerts."""
SEPARATOR_CHARACTERS = 2
"""This much room is left for the line end that a service without titles puts between the title and the body."""


class Words(NamedTuple):
    """One message. `covered` is how many of the given alerts, counted from the first, the message reports."""

    title: str
    body: str
    covered: int


def single(alert: Alert, url: str, most_characters: int) -> Words:
    """Word one alert. If the message is too long, the alert's text is cut before its link is."""
    title, link = _plain(alert.title)[: most_characters // 2], f"\n{url}{alert.path}"
    room = most_characters - len(title) - SEPARATOR_CHARACTERS
    return Words(title, (_plain(alert.body)[: max(0, room - len(link))] + link)[:room], 1)


def digest(alerts: Sequence[Alert], url: str, most_characters: int) -> Words:
    """Word one message that lists as many of the first alerts as fit.

    If all the remaining alerts are about nodes' problems, one last line counts them. An alert about a ship is never
    merely counted, and waits for a later message.
    """
    for listed in range(min(len(alerts), MOST_LISTED), 0, -1):
        lines, rest = [f"{_plain(alert.title)} {url}{alert.path}" for alert in alerts[:listed]], alerts[listed:]
        covered = len(alerts) if all(alert.rank == Rank.NODE for alert in rest) else listed
        if covered > listed:
            lines.append(f"And {len(rest)} more about nodes' problems: {url}")
        title, body = f"{covered} alerts from the fleet", "\n".join(lines)
        if covered > 1 and len(title) + SEPARATOR_CHARACTERS + len(body) <= most_characters:
            return Words(title, body, covered)
    return single(alerts[0], url, most_characters)


def _plain(text: str) -> str:
    """Neutralise text that comes from a node, so that a chat service cannot read it as a mention or a link."""
    return printable(text[:500]).translate(str.maketrans("<>[]", "()()")).replace("@", "@\N{ZERO WIDTH SPACE}")

"""The node's retained status, and noticing another node that has its name."""

import logging
import math
import time
from collections.abc import Callable
from typing import Literal

import msgspec

from edge_uatr.core.messages import Status, decoded, topic
from edge_uatr.mqtt import Session

TWIN_ALARM_S = 86_400.0
MOST_TWINS = 8

MakeStatus = Callable[[Literal["online", "stopped", "offline"]], Status]

log = logging.getLogger(__name__)


class Presence:
    def __init__(self, node: str, make_status: MakeStatus) -> None:
        self.topic = topic(node, "status")
        self.unanswered: int | None = None
        """The mid of a status that the broker has yet to acknowledge."""
        self._clash = f'another node is called "{node}" too. Rename one.'
        self._make_status, self._boot = make_status, ""
        self._twins: dict[str, float] = {}

    @property
    def alarm(self) -> str | None:
        seen_s = max(self._twins.copy().values(), default=-math.inf)
        return self._clash if time.monotonic() - seen_s < TWIN_ALARM_S else None

    def will(self) -> tuple[str, bytes]:
        return self.topic, msgspec.json.encode(self._make_status("offline"))

    def announce(self, session: Session, state: Literal["online", "stopped"]) -> None:
        status = self._make_status(state)
        self._boot, self.unanswered = status.boot, session.publish(self.topic, msgspec.json.encode(status), retain=True)

    def is_contradicted(self, payload: bytes) -> bool:
        """Whether to announce again: to tell a twin about us, or to put right a will that an earlier boot left."""
        status = decoded(payload, Status)
        if not status or status.boot == self._boot or (status.state == "online" and status.boot in self._twins):
            return False
        if status.state == "online":
            log.error("%s", self._clash)
            self._twins = dict(list(self._twins.items())[-MOST_TWINS:]) | {status.boot: time.monotonic()}
        else:
            self._twins.pop(status.boot, None)
        return True

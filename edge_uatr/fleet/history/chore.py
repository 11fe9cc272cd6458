"""The base class of the fleet's background threads."""

import logging
import sqlite3
import threading
from abc import ABC, abstractmethod

from edge_uatr.common.errors import UatrError

RETRY_S = 5.0

log = logging.getLogger(__name__)


class Chore(threading.Thread, ABC):
    """A thread that calls `turn` again and again, until `stopping` is set.

    After an error such as a full disk or a lost broker, the thread keeps the message in `problem` and tries again.
    """

    def __init__(self, name: str, stopping: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self.problem: str | None = None
        self.stopping = stopping

    @abstractmethod
    def turn(self) -> float:
        """Do some work; return the seconds until the next turn."""

    def failed(self, problem: str) -> float:
        """Record the problem, and log it if it is new. Return the seconds until the next turn."""
        if problem != self.problem:
            log.warning("Trouble with %s: %s", self.name, problem)
        self.problem = problem
        return RETRY_S

    def run(self) -> None:
        wait_s = 0.0
        while not self.stopping.wait(wait_s):
            try:
                wait_s = self.turn()
            except (UatrError, sqlite3.Error) as error:
                wait_s = self.failed(str(error))

"""The types in which `edge-uatr check` reports what it finds."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Verdict = Literal["ok", "warn", "FAIL", "now"]
"""The word that begins a line of the report. `now` asks the engineer to do something while the check waits."""
Results = Iterator[tuple[Verdict, str]]
"""What one step of the check yields: verdicts, each with its text."""


class Finding(NamedTuple):
    """One line of the report."""

    verdict: Verdict
    subject: str
    text: str

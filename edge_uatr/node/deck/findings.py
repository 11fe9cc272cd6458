"""What the test on deck reports."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Verdict = Literal["ok", "warn", "FAIL", "now"]
"""`now` asks the engineer to do something while the test waits."""
Results = Iterator[tuple[Verdict, str]]


class Finding(NamedTuple):
    """One line of the report."""

    verdict: Verdict
    subject: str
    text: str

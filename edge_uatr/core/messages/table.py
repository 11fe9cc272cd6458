"""How each type of message from a node is treated, on the node and ashore."""

from typing import Any, Literal, NamedTuple, Union

from edge_uatr.core.messages import Clip, Health, Message, Model, Passage, Picture, Reply, Status, Summary, Window

Sent = Literal["always", "by default", "without a budget"]
"""When a type goes out. `link.send` overrides all but the first."""


class Pace(NamedTuple):
    """Under a budget, something that recurs is slowed until it takes no more than its `share`."""

    share: float
    usual_bytes: int


class MessageType(NamedTuple):
    """One row of `MESSAGE_TYPES`."""

    struct: type[Message]
    sent: Sent
    durable: bool = False
    """It is written to the disk at once, and so survives a power cut."""
    retained: bool = False
    ceiling: float = 1.0
    """It waits while more than this share of the day's budget is spent."""
    pace: Pace | None = None
    is_evidence: bool = False
    """It uses only what the other types leave, and is given up where the broker will not have it."""
    fleet_session: str | None = "news"
    """Which of the fleet's sessions receives it. A broker queues only so much for each, so bulk is kept apart."""


_ROWS = (
    MessageType(Passage, "by default", durable=True),
    MessageType(Status, "always", retained=True),
    MessageType(Reply, "always", durable=True, fleet_session=None),
    MessageType(Model, "by default", durable=True),
    MessageType(Health, "by default", retained=True, ceiling=0.97, pace=Pace(0.2, 2300)),
    MessageType(Summary, "by default", durable=True, ceiling=0.94, pace=Pace(0.24, 1650)),
    MessageType(Window, "without a budget", ceiling=0.7, fleet_session="windows"),
    MessageType(Picture, "by default", durable=True, ceiling=0.9, is_evidence=True, fleet_session="evidence"),
    MessageType(Clip, "always", durable=True, ceiling=0.8, is_evidence=True, fleet_session="evidence"),
)

MESSAGE_TYPES = {row.struct.__name__.lower(): row for row in _ROWS}
"""By name, in order of priority: the outbox sends the first type first."""
EVIDENCE = tuple(name for name, row in MESSAGE_TYPES.items() if row.is_evidence)
EXPENDABLE = ("window", "clip", "picture")
SHED_ORDER = tuple(dict.fromkeys((*EXPENDABLE, "health", *reversed(MESSAGE_TYPES))))
"""A full outbox drops the first of these types first."""
NUMBERED = ("passage", "summary")
"""The types whose ids count up, so that the fleet notices a lost one and asks for it again."""

AnyMessage: Any = Union[tuple(row.struct for row in _ROWS)]  # noqa: UP007
"""What to give msgspec, to decode a message of any type."""

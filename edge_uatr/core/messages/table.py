"""How each type of message from a node is treated, on the node and ashore."""

from typing import Any, Literal, NamedTuple, Union

from edge_uatr.core.messages import Clip, Health, Message, Model, Passage, Picture, Reply, Status, Summary, Window

Sent = Literal["always", "by default", "without a budget"]
"""These values say when a node sends a type of message. `link.send` in its config overrides all but "always"."""


class Pace(NamedTuple):
    """Under a budget, a recurring cost is slowed until it takes no more than `share` of the day's bytes.

    `usual_bytes` is what one occurrence is expected to cost.
    """

    share: float
    usual_bytes: int


class MessageType(NamedTuple):
    """How one type of message is stored, sent and received."""

    struct: type[Message]
    sent: Sent
    durable: bool = False
    """A durable message is written to the disk at once, and so survives a power cut."""
    retained: bool = False
    ceiling: float = 1.0
    """A message of this type waits while more than this share of the day's budget is spent."""
    pace: Pace | None = None
    is_evidence: bool = False
    """Evidence uses only the bytes that the other types leave, and is given up if the broker will not take it."""
    fleet_session: str | None = "news"
    """The fleet receives the type in the MQTT session of this name.

    A broker queues only so many messages for each session, so the bulky types have sessions of their own.
    """


_ROWS = (
    MessageType(Passage, "by default", durable=True),
    MessageType(Status, "always", retained=True),
    MessageType(Reply, "always", durable=True, fleet_session=None),
    MessageType(Model, "by default", durable=True),
    MessageType(Health, "by default", retained=True, ceiling=0.985, pace=Pace(0.08, 2300)),
    MessageType(Summary, "by default", durable=True, ceiling=0.975, pace=Pace(0.24, 1650)),
    MessageType(Window, "without a budget", ceiling=0.7, fleet_session="windows"),
    MessageType(Picture, "by default", durable=True, ceiling=0.9, is_evidence=True, fleet_session="evidence"),
    MessageType(Clip, "always", durable=True, ceiling=0.8, is_evidence=True, fleet_session="evidence"),
)

MESSAGE_TYPES = {row.struct.__name__.lower(): row for row in _ROWS}
"""The types are keyed by name and are in order of priority: the outbox sends the first type first."""
EVIDENCE = tuple(name for name, row in MESSAGE_TYPES.items() if row.is_evidence)
EXPENDABLE = ("window", "clip", "picture")
"""These types give way first when the outbox or the budget runs short."""
SHED_ORDER = tuple(dict.fromkeys((*EXPENDABLE, "health", *reversed(MESSAGE_TYPES))))
"""A full outbox drops the first of these types first."""
NUMBERED = ("passage", "summary")
"""These types have ids that count up, so that the fleet notices a lost message and asks for it again."""

AnyMessage: Any = Union[tuple(row.struct for row in _ROWS)]  # noqa: UP007
"""Give this union to msgspec to decode a message of any type from a node."""

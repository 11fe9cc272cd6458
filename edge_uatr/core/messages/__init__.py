"""The messages that go over MQTT. The reference page and the JSON Schemas are made from these structs.

Each type of message from a node has a struct, and a row in `table.py`.
"""

from edge_uatr.core.messages.base import MAX_MESSAGE_BYTES, Message, Name, Time, check_node_name, decoded, doc, topic
from edge_uatr.core.messages.condition import (
    Alarm,
    AudioHealth,
    Health,
    Hydrophone,
    LevelPercentiles,
    Model,
    ModelEvent,
    OutboxHealth,
    Position,
    Reply,
    Status,
)
from edge_uatr.core.messages.from_shore import MAX_PUSHED_MODEL_BYTES, MOST_RESENT, Action, Command, Resend
from edge_uatr.core.messages.heard import Clip, Levels, Passage, Picture, Summary, Window, boot_and_number

__all__ = [
    "MAX_MESSAGE_BYTES",
    "MAX_PUSHED_MODEL_BYTES",
    "MOST_RESENT",
    "Action",
    "Alarm",
    "AudioHealth",
    "Clip",
    "Command",
    "Health",
    "Hydrophone",
    "LevelPercentiles",
    "Levels",
    "Message",
    "Model",
    "ModelEvent",
    "Name",
    "OutboxHealth",
    "Passage",
    "Picture",
    "Position",
    "Reply",
    "Resend",
    "Status",
    "Summary",
    "Time",
    "Window",
    "boot_and_number",
    "check_node_name",
    "decoded",
    "doc",
    "topic",
]

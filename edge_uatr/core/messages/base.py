"""The field types, the common fields and the helpers that all messages share."""

import re
from datetime import datetime
from typing import Annotated, get_args

import msgspec
from msgspec import Meta, Struct

NODE_NAME = r"^\w(?:[\w .-]{0,62}\w)?$(?!\n)"
MAX_MESSAGE_BYTES = 65_536


def doc(description: str) -> Meta:
    return Meta(description=description)


def known(choices: object) -> Meta:
    """Mark a text field as holding one of this `Literal`'s values.

    A later release may add values, so decoding accepts any text.
    """
    return Meta(examples=list(get_args(choices)))


Time = Annotated[datetime, Meta(tz=True)]
Name = Annotated[str, Meta(min_length=1, max_length=128)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Decibels = Annotated[float, Meta(ge=-1000, le=1000)]
ModelId = Annotated[Name, doc("The model's name and content hash, as `name@hash`.")]


class Message(Struct, kw_only=True, omit_defaults=True, tag_field="type", tag=str.lower):
    """The fields that every message from a node has."""

    node: Annotated[str, Meta(pattern=NODE_NAME), doc("The node's name.")]
    boot: Annotated[Name, doc("A random id, which is new each time the daemon starts.")]
    seq: Annotated[
        Count, doc("The message's number, which counts up within a boot. `boot` and `seq` together are unique.")
    ]
    time: Annotated[
        Time | None, doc("The message's time in UTC. In a message that has an `offset_s`, both give the same moment.")
    ]
    clock_synced: Annotated[
        bool | None, doc("Whether the times came from a synchronised clock, or were corrected by one.")
    ] = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


def check_node_name(name: str) -> None:
    if not re.match(NODE_NAME, name):
        raise ValueError(
            f"the node name {name!r} goes into topics, so it takes up to 64 letters and digits, "
            "with spaces, '.', '_' or '-' between them, and no '/', '+' or '#'"
        )


def topic(node: str, kind: str) -> str:
    return f"uatr/{node}/{kind}"


def decoded[T](payload: bytes | str, kind: type[T]) -> T | None:
    """Decode JSON that cannot be trusted. Return None if it is anything but a `kind`."""
    try:
        return msgspec.json.decode(payload, type=kind)
    except ValueError, RecursionError:
        return None

"""The messages that go to a node."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from edge_uatr.core.messages.base import Name, Time, doc

MAX_PUSHED_MODEL_BYTES = 8_000_000
"""An `install` command may carry a model file of up to this size."""
MOST_RESENT = 50
"""One `resend` message may ask for this many passages, and as many summaries."""
LONGEST_FETCH_S = 300
"""One `fetch` command may ask for this many seconds of audio."""

Action = Literal["health", "install", "rollback", "restart", "fetch"]


class Command(Struct, kw_only=True, omit_defaults=True, tag_field="type", tag=str.lower):
    """An order from the shore to a node whose config has `commands: true`. Never publish one as retained."""

    id: Annotated[Name, doc("The command's id. A node runs each id at most once.")]
    expires: Annotated[Time, doc("The node refuses the command after this time, by the node's own clock.")]
    action: Annotated[Action, doc("What the node should do.")]
    model: Annotated[
        Annotated[bytes, Meta(max_length=MAX_PUSHED_MODEL_BYTES)] | None,
        doc("For `install`: the model file, in base64."),
    ] = None
    force: Annotated[bool, doc("For `install`: whether to accept the model even if it would miss passages.")] = False
    undo: Annotated[
        Name | None,
        doc("For `rollback`: the id of the model to undo. A node that runs any other model changes nothing."),
    ] = None
    at: Annotated[Time | None, doc("For `fetch`: when the audio should begin.")] = None
    seconds: Annotated[
        Annotated[float, Meta(ge=1, le=LONGEST_FETCH_S)] | None,
        doc("For `fetch`: how many seconds of audio to send. The audio comes as the parts of a [`clip`](#clip)."),
    ] = None


class Resend(Struct, kw_only=True, tag_field="type", tag=str.lower):
    """The fleet's request that a node send some messages again. The request changes nothing on the node."""

    ids: Annotated[
        list[Name],
        Meta(max_length=MOST_RESENT),
        doc(f"The ids of up to {MOST_RESENT} passages whose `end` is wanted again."),
    ]
    summaries: Annotated[
        list[Name],
        Meta(max_length=MOST_RESENT),
        doc(f"The ids of up to {MOST_RESENT} summaries that are wanted again."),
    ] = []

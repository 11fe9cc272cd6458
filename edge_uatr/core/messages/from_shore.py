"""The messages that go to a node."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from edge_uatr.core.messages.base import Name, Time, doc

MAX_PUSHED_MODEL_BYTES = 8_000_000
MOST_RESENT = 50
LONGEST_FETCH_S = 300

Action = Literal["health", "install", "rollback", "restart", "fetch"]


class Command(Struct, kw_only=True, omit_defaults=True, tag_field="type", tag=str.lower):
    """From the shore to a node whose config has `commands: true`. Never retain one."""

    id: Annotated[Name, doc("A node runs each id at most once.")]
    expires: Annotated[Time, doc("Refused after this time, by the node's clock.")]
    action: Annotated[Action, doc("What to do.")]
    model: Annotated[
        Annotated[bytes, Meta(max_length=MAX_PUSHED_MODEL_BYTES)] | None, doc("For `install`: the file, in base64.")
    ] = None
    force: Annotated[bool, doc("For `install`: take a model that would lose passages.")] = False
    undo: Annotated[
        Name | None, doc("For `rollback`: the id of the model to undo. A node that runs another model leaves it.")
    ] = None
    at: Annotated[Time | None, doc("For `fetch`: when the audio should begin.")] = None
    seconds: Annotated[
        Annotated[float, Meta(ge=1, le=LONGEST_FETCH_S)] | None,
        doc("For `fetch`: how much audio to send. It comes as the parts of a [`clip`](#clip)."),
    ] = None


class Resend(Struct, kw_only=True, tag_field="type", tag=str.lower):
    """From the fleet to any node: send these messages again. It changes nothing on the node."""

    ids: Annotated[list[Name], Meta(max_length=MOST_RESENT), doc(f"Of passages, for their `end`. Up to {MOST_RESENT}.")]
    summaries: Annotated[list[Name], Meta(max_length=MOST_RESENT), doc("As many ids of summaries.")] = []

"""The settings in node.yaml. The parser and the reference page both come from these structs."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from edge_uatr.common import defaults
from edge_uatr.core.manifest import SampleRate
from edge_uatr.core.messages import Hydrophone, Position, check_node_name, doc
from edge_uatr.core.messages.table import MESSAGE_TYPES
from edge_uatr.core.passages.rules import PassageRules
from edge_uatr.core.pipeline import MAX_OVERLAP
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import daily_ping_bytes

MIN_BYTES_PER_DAY = 50_000

Period = Annotated[float, Meta(ge=1, le=86_400)]
Sendable: Any = Literal[tuple(name for name, row in MESSAGE_TYPES.items() if row.sent != "always")]


class Audio(Struct, frozen=True, forbid_unknown_fields=True):
    """Where the audio comes from."""

    device: Annotated[str | None, doc("Part of a sound card's name. `edge-uatr check` lists them.")] = None
    file: Annotated[str | None, doc("A recording to play instead.")] = None
    speed: Annotated[float, Meta(ge=0, le=1e6), doc("For a file: 1 is real time, 0 as fast as it can.")] = 1.0
    channel: Annotated[int, Meta(ge=1, le=64), doc("Counted from 1.")] = 1
    sample_rate: Annotated[SampleRate, doc("Asked of the card first. If it declines, its own rate is used.")] = 48_000

    def __post_init__(self) -> None:
        if (self.device is None) == (self.file is None):
            raise ValueError("give either device or file")


class Link(Struct, frozen=True, forbid_unknown_fields=True):
    """What goes to the shore, and how much."""

    send: Annotated[
        frozenset[Sendable] | None,
        doc(
            "The types that go out, beside `status`, `reply` and any clips. By default, all. "
            "The fleet's hours and levels need `summary`."
        ),
    ] = None
    bytes_per_day: Annotated[
        Annotated[int, Meta(ge=MIN_BYTES_PER_DAY, le=10**12)] | None,
        doc("A limit for any 24 hours, overhead included. By default it then sends no `window`."),
    ] = None
    summary_every_s: Annotated[Period, doc("A budget may lengthen it. No summary covers more than 12 hours.")] = 600.0
    outbox_mb: Annotated[float, Meta(ge=0.01, le=1e6), doc("The most that waits. A week of windows is 90 MB.")] = 200.0

    @property
    def types(self) -> frozenset[str]:
        """The message types that go out."""
        usual = ["by default"] if self.bytes_per_day else ["by default", "without a budget"]
        chosen = [name for name, row in MESSAGE_TYPES.items() if row.sent in usual] if self.send is None else self.send
        return frozenset({*chosen, *(name for name, row in MESSAGE_TYPES.items() if row.sent == "always")})


class Clips(Struct, frozen=True, forbid_unknown_fields=True):
    """Which audio the node keeps."""

    quota_mb: Annotated[float, Meta(ge=1, le=1e6), doc("The oldest clips go when this is full.")]
    length_s: Annotated[float, Meta(ge=6, le=60), doc("Of each clip.")] = 20.0
    send_mb_per_day: Annotated[
        float, Meta(ge=0, le=10_000), doc("How much of them also goes to the fleet. A clip is about 0.25 MB there.")
    ] = 0.0
    random_per_day: Annotated[float, Meta(ge=0, le=4000), doc("Clips at random times, whatever is heard.")] = 24.0


class Recording(Struct, frozen=True, forbid_unknown_fields=True):
    """Keeping all the audio on the node's disk."""

    quota_mb: Annotated[
        float, Meta(ge=1, le=1e8), doc("The oldest files go when this is full. A day at 48 kHz takes up to 12,500.")
    ]


class Battery(Struct, frozen=True, forbid_unknown_fields=True):
    """What to watch in the supply."""

    alarm_below_v: Annotated[
        Annotated[float, Meta(gt=0, le=1000)] | None, doc("It needs an hwmon sensor or a battery's driver.")
    ] = None


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """All of a node's settings."""

    node: Annotated[str, doc("The name in its topics: up to 64 letters, digits, spaces, `.`, `_` and `-`.")]
    audio: Audio
    model: Annotated[str, doc("A shipped model's name, or a file, which is watched.")] = defaults.MODEL
    state_dir: Annotated[
        str | None,
        doc("For the outbox, kept models, clips and the recording. By default `~/.local/state/edge-uatr/NODE`."),
    ] = None
    overlap: Annotated[float, Meta(ge=0, le=MAX_OVERLAP), doc("The share of a window that the next repeats.")] = 0.0
    cpu_power_w: Annotated[float, Meta(gt=0, le=1000), doc("P_cpu in the energy estimate.")] = defaults.CPU_POWER_W
    health_every_s: Annotated[Period, doc("A budget may lengthen it.")] = 60.0
    commands: Annotated[bool, doc("Obey commands from the shore. Beyond loopback this needs TLS and a login.")] = False
    mqtt: Broker | None = None
    link: Link = Link()
    passages: PassageRules = PassageRules()
    position: Position | None = None
    hydrophone: Hydrophone = Hydrophone()
    clips: Clips | None = None
    recording: Recording | None = None
    battery: Battery = Battery()

    def __post_init__(self) -> None:
        check_node_name(self.node)
        keepalive_s, per_day = self.mqtt and self.mqtt.keepalive_s, self.link.bytes_per_day
        if keepalive_s and per_day and daily_ping_bytes(keepalive_s) > per_day / 2:
            raise ValueError("keepalives would eat over half of link.bytes_per_day. Leave out mqtt.keepalive_s")
        if self.commands and not (self.mqtt and self.mqtt.is_trusted):
            raise ValueError(
                "commands are refused on a link that anyone could write to. "
                "Use an mqtts:// URL with a password or a client certificate, or set commands: false"
            )

    @property
    def state(self) -> Path:
        home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
        return Path(self.state_dir or os.environ.get("STATE_DIRECTORY") or Path(home, "edge-uatr", self.node))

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
"""`link.bytes_per_day` cannot be set lower than this."""

Period = Annotated[float, Meta(ge=1, le=86_400)]
"""The number of seconds between two messages of a regular type."""
Sendable: Any = Literal[tuple(name for name, row in MESSAGE_TYPES.items() if row.sent != "always")]
"""The names of the message types that `link.send` can choose among."""


class Audio(Struct, frozen=True, forbid_unknown_fields=True):
    """Where the audio comes from."""

    device: Annotated[
        str | None, doc("Part of the sound card's name. `edge-uatr check` lists the names of all inputs.")
    ] = None
    file: Annotated[str | None, doc("An audio file or a pipe to play in place of a sound card.")] = None
    speed: Annotated[
        float, Meta(ge=0, le=1e6), doc("How fast `audio.file` is played: 1 is real time, and 0 is as fast as possible.")
    ] = 1.0
    channel: Annotated[
        int, Meta(ge=1, le=64), doc("The channel that the hydrophone is on. The first channel is 1.")
    ] = 1
    sample_rate: Annotated[
        SampleRate, doc("The rate in Hz to ask of the sound card. A card that refuses this rate runs at its default.")
    ] = 48_000

    def __post_init__(self) -> None:
        if (self.device is None) == (self.file is None):
            raise ValueError("give either device or file")


class Link(Struct, frozen=True, forbid_unknown_fields=True):
    """Which messages go to the shore, and how many bytes they may take."""

    send: Annotated[
        frozenset[Sendable] | None,
        doc(
            "The message types to send. `status`, `reply` and any clips are always sent. By default all types are "
            "sent, except `window` under `link.bytes_per_day`. The fleet's hours and levels need `summary`."
        ),
    ] = None
    bytes_per_day: Annotated[
        Annotated[int, Meta(ge=MIN_BYTES_PER_DAY, le=10**12)] | None,
        doc(
            "The link's budget: the most bytes that it may carry in any 24 hours, overhead included. "
            "Under a budget, no `window` is sent unless `link.send` lists that type."
        ),
    ] = None
    summary_every_s: Annotated[
        Period,
        doc(
            "The time between `summary` messages. `link.bytes_per_day` may lengthen this time, "
            "but no summary covers more than 12 hours."
        ),
    ] = 600.0
    outbox_mb: Annotated[
        float,
        Meta(ge=0.01, le=1e6),
        doc("The size limit for the messages that wait for the broker. A week of windows is 90 MB."),
    ] = 200.0

    @property
    def types(self) -> frozenset[str]:
        """The message types that go out."""
        usual = ["by default"] if self.bytes_per_day else ["by default", "without a budget"]
        chosen = [name for name, row in MESSAGE_TYPES.items() if row.sent in usual] if self.send is None else self.send
        return frozenset({*chosen, *(name for name, row in MESSAGE_TYPES.items() if row.sent == "always")})


class Clips(Struct, frozen=True, forbid_unknown_fields=True):
    """The short clips that the node keeps of passages and of random times, and how many of them go to the fleet."""

    quota_mb: Annotated[
        float,
        Meta(ge=1, le=1e6),
        doc("The disk space for clips. The oldest clips are deleted to stay within this space."),
    ]
    length_s: Annotated[float, Meta(ge=6, le=60), doc("The length of each clip.")] = 20.0
    send_mb_per_day: Annotated[
        float,
        Meta(ge=0, le=10_000),
        doc(
            "The daily limit for clips that are also sent to the fleet. "
            "A clip of 20 s takes about 0.36 MB of this limit, and about 0.25 MB of the fleet's disk."
        ),
    ] = 0.0
    random_per_day: Annotated[
        float, Meta(ge=0, le=4000), doc("About how many clips a day are cut at random times, whatever is heard.")
    ] = 24.0


class Recording(Struct, frozen=True, forbid_unknown_fields=True):
    """The continuous recording of all the audio, on the node's disk."""

    quota_mb: Annotated[
        float,
        Meta(ge=1, le=1e8),
        doc(
            "The disk space for the recording. The oldest files are deleted to stay within this space. "
            "A day at 48 kHz takes up to 12,500 MB."
        ),
    ]


class Battery(Struct, frozen=True, forbid_unknown_fields=True):
    """The alarm for a low supply voltage."""

    alarm_below_v: Annotated[
        Annotated[float, Meta(gt=0, le=1000)] | None,
        doc(
            "The supply voltage below which the node raises the `battery` alarm. "
            "The voltage must come from an hwmon sensor or a battery's driver."
        ),
    ] = None


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """All of a node's settings."""

    node: Annotated[
        str, doc("The node's name, as used in its MQTT topics: up to 64 letters, digits, spaces, `.`, `_` and `-`.")
    ]
    audio: Audio
    model: Annotated[
        str, doc("The name of a shipped model, or the path of a model file. The node reloads a file that changes.")
    ] = defaults.MODEL
    state_dir: Annotated[
        str | None,
        doc(
            "The folder for the outbox, kept models, clips and the recording. "
            "The default is systemd's `$STATE_DIRECTORY`, or else `~/.local/state/edge-uatr/NODE`."
        ),
    ] = None
    overlap: Annotated[
        float, Meta(ge=0, le=MAX_OVERLAP), doc("The share of each window's audio that the next window repeats.")
    ] = 0.0
    cpu_power_w: Annotated[
        float,
        Meta(gt=0, le=1000),
        doc("The processor's power in watts, which is P_cpu in the estimate of each window's energy."),
    ] = defaults.CPU_POWER_W
    health_every_s: Annotated[
        Period, doc("The time between `health` messages. `link.bytes_per_day` may lengthen this time.")
    ] = 60.0
    commands: Annotated[
        bool,
        doc(
            "Whether the node obeys commands from the shore. Unless the broker is on loopback, "
            "commands need TLS and a login."
        ),
    ] = False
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
        """The node's state folder: `state_dir`, or else the one that systemd gives, or else one in the user's home."""
        home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
        return Path(self.state_dir or os.environ.get("STATE_DIRECTORY") or Path(home, "edge-uatr", self.node))

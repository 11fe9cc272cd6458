"""The messages in which a node reports its own state: `status`, `health`, `model` and `reply`."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from edge_uatr.core.geography import Place
from edge_uatr.core.levels import Scale, Unit
from edge_uatr.core.messages.base import Amount, Count, Decibels, Message, ModelId, Name, Time, doc, known

Alarm = Literal[
    "no_audio",
    "bad_signal",
    "level_drop",
    "spectrum_change",
    "dropouts",
    "hum",
    "clipping",
    "hot",
    "throttled",
    "battery",
    "disk",
    "outbox",
    "refused",
    "name_clash",
    "model",
]
NodeState = Literal["online", "stopped", "offline"]
ModelEvent = Literal["swapped", "refused", "rolled_back"]
PassagesSent = Annotated[
    Annotated[dict[Name, Count], Meta(max_length=100)] | None,
    doc("For each recent boot, the number in the id of the last passage whose `end` the broker accepted."),
]
SummariesSent = Annotated[
    Annotated[dict[Name, Count], Meta(max_length=100)] | None,
    doc("For each recent boot, the number in the id of the last summary that the broker accepted."),
]


class Position(Struct, frozen=True, omit_defaults=True):
    """Where a hydrophone is."""

    latitude: Annotated[float, Meta(ge=-90, le=90), doc("The latitude, in degrees north.")]
    longitude: Annotated[float, Meta(ge=-180, le=180), doc("The longitude, in degrees east.")]
    depth_m: Annotated[Annotated[float, Meta(ge=0, le=12_000)] | None, doc("The hydrophone's depth, in metres.")] = None

    @property
    def place(self) -> Place:
        return self.latitude, self.longitude


StatedPosition = Annotated[
    Position | UnsetType | None,
    doc(
        "The node's position from its config, or null if the config has none. The field is absent from the output "
        "of `classify`, and from releases before 0.3.0."
    ),
]


class Hydrophone(Struct, frozen=True, omit_defaults=True):
    """Which hydrophone a node has, and its calibration."""

    name: Annotated[Name | None, doc("The hydrophone's make and serial number.")] = None
    full_scale_db: Annotated[
        Annotated[float, Meta(ge=60, le=280)] | None,
        doc(
            "The pressure in dB re 1 uPa that gives a full-scale sample, through hydrophone, gain and converter. "
            "With 1 V at full scale, 20 dB of gain and a sensitivity of -165 dB re 1 V/uPa, it is 145."
        ),
    ] = None
    response_db: Annotated[
        Annotated[
            dict[Annotated[float, Meta(ge=1, le=1e6)], Annotated[float, Meta(ge=-40, le=40)]], Meta(max_length=40)
        ]
        | None,
        doc(
            "The hydrophone's sensitivity in dB by frequency in Hz, relative to that of `full_scale_db`, as in "
            "`{63: -6, 125: -2, 1000: 0}`. Levels are [corrected](record.md#calibration) for this response."
        ),
    ] = None

    @property
    def scale(self) -> Scale:
        return Scale(self.full_scale_db, tuple(sorted((self.response_db or {}).items())))


class Status(Message, kw_only=True):
    """Whether a node is connected. The broker retains it, and sends `offline` as the node's last will."""

    state: Annotated[
        Name,
        known(NodeState),
        doc(
            "Whether the node is connected, has stopped cleanly or was cut off. An `offline` message carries the time "
            "at which the node connected."
        ),
    ]
    version: Annotated[Name | None, doc("The version of edge-uatr that the node runs.")] = None
    position: Annotated[Position | None, doc("The node's position, from its config.")] = None
    hydrophone: Annotated[Hydrophone | None, doc("The node's hydrophone, from its config.")] = None
    uptime_s: Annotated[Amount | None, doc("The seconds since the daemon started.")] = None
    bytes_per_day: Annotated[Count | None, doc("The node's daily budget of bytes on the link, if it has one.")] = None
    health_every_s: Annotated[
        Amount | None, doc("The seconds between `health` messages, or 0 if `link.send` leaves them out.")
    ] = None
    summary_every_s: Annotated[
        Amount | None, doc("The seconds between `summary` messages, or 0 if `link.send` leaves them out.")
    ] = None
    passages_sent: PassagesSent = None
    summaries_sent: SummariesSent = None


class AudioHealth(Struct, omit_defaults=True):
    """What became of the audio, counted from the start of the boot."""

    heard_s: Annotated[Amount, doc("The seconds of audio that were classified.")]
    fault_s: Annotated[
        Amount, doc("The seconds of faulty audio, including time under a `level_drop` or `spectrum_change` alarm.")
    ]
    lost_s: Annotated[Amount, doc("The seconds that are in no window, because the sound card was absent or overran.")]
    clipped_s: Annotated[Amount, doc("The part of `heard_s` that was clipped.")]
    gaps: Annotated[Count, doc("How often the audio broke off.")]
    source: Annotated[str | None, doc("The device or file last opened.")] = None
    sample_rate: Annotated[Count | None, doc("The audio's sample rate, in Hz.")] = None


class OutboxHealth(Struct, omit_defaults=True):
    """What became of the messages, counted from the start of the boot."""

    waiting: Annotated[
        Count, doc("How many messages the broker has not yet acknowledged, apart from pictures and clips.")
    ]
    delivered: Annotated[Count, doc("How many messages the broker accepted.")]
    shed: Annotated[dict[Name, Count], doc("How many messages of each type were dropped because the outbox was full.")]
    refused: Annotated[dict[Name, Count], doc("How many messages of each type the broker denied or found too large.")]
    link_bytes: Annotated[
        Count, doc("The bytes sent and received in the last 24 hours, including those of TCP/IP and TLS.")
    ]
    shore_bytes: Annotated[Count, doc("The part of `link_bytes` that came with the shore's commands and requests.")] = 0
    evidence_waiting: Annotated[
        Count, doc("How many pictures and parts of clips the broker has not yet acknowledged.")
    ] = 0
    evidence_problem: Annotated[str | None, doc("Why pictures or clips are being given up, and what to do.")] = None
    passages_sent: PassagesSent = None
    summaries_sent: SummariesSent = None


class LevelPercentiles(Struct):
    """The 10th, 50th and 90th percentiles of one-second levels since the last `health`."""

    unit: Annotated[Unit, doc("The unit of the levels: `dBFS` unless `hydrophone.full_scale_db` is set.")]
    broadband: Annotated[
        tuple[Decibels, Decibels, Decibels], doc("The percentiles of the level from 10 Hz to half the sample rate.")
    ]
    bands: Annotated[
        dict[Name, tuple[Decibels, Decibels, Decibels]],
        doc("The percentiles in each decidecade band, by the band's nominal centre in Hz."),
    ]


class Health(Message, kw_only=True):
    """A node's health, sent periodically, when alarms change, after an outage and at a stop. The broker retains it."""

    alarms: Annotated[
        dict[Name, str],
        doc(
            "The [alarms](#alarms) that are raised, each with a sentence that explains it. There are none when all is "
            "well."
        ),
    ]
    model: ModelId
    uptime_s: Annotated[Amount, doc("The seconds since the daemon started.")]
    every_s: Annotated[Amount, doc("The seconds until the next regular `health` message.")]
    audio: Annotated[AudioHealth, doc("What became of every second of audio since the boot.")]
    outbox: Annotated[
        OutboxHealth | None,
        doc("What became of the messages since the boot. The field is null when messages are printed and not sent."),
    ]
    latency_ms: Annotated[Amount | None, doc("The mean time taken to process a window, since the last `health`.")]
    latency_max_ms: Annotated[
        Amount | None, doc("The longest time taken to process a window, since the last `health`.")
    ]
    energy_uwh: Annotated[
        Amount | None, doc("The mean estimated energy of one window, not counting what the idle board draws.")
    ]
    cpu_percent: Annotated[Amount, doc("The CPU time of all the daemon's processes, as a percentage of one core.")]
    memory_mb: Annotated[Amount, doc("The resident memory of all the daemon's processes.")]
    disk_free_mb: Annotated[Amount | None, doc("The free space on the disk that holds `state_dir`.")]
    temperature_c: Annotated[Decibels | None, doc("The reading of the hottest temperature sensor.")]
    throttled: Annotated[Count | None, doc("The Pi firmware's `get_throttled` bits.")] = None
    measured_power_w: Annotated[
        Amount | None, doc("The power that the board draws, from an hwmon sensor or the Pi 5's PMIC.")
    ] = None
    supply_v: Annotated[Amount | None, doc("The supply's voltage, from an hwmon sensor or a battery's driver.")] = None
    charge_percent: Annotated[Amount | None, doc("The battery's charge, from its driver.")] = None
    used_wh: Annotated[
        Amount | None,
        doc("The energy used, as measured over the last 24 hours, or since the start if that is shorter."),
    ] = None
    levels: Annotated[
        LevelPercentiles | None,
        doc(
            "The 10th, 50th and 90th percentiles of the one-second levels since the last `health`. The field is "
            "absent when nothing was heard."
        ),
    ] = None
    types_withheld: Annotated[
        str | None,
        doc(
            "A sentence that says what to do, sent while most ships are labelled `vessel` because the model does not "
            "know these waters."
        ),
    ] = None
    position: StatedPosition = UNSET


class Model(Message, kw_only=True):
    """A node has put a new model into service, has refused one, or has rolled one back."""

    event: Annotated[Name, known(ModelEvent), doc("What happened to the model.")]
    model: Annotated[Name, doc("The model that is in service after the event.")]
    reason: Annotated[str, doc("Why the event happened.")]


class Reply(Message, kw_only=True):
    """The answer to a command."""

    id: Annotated[Name, doc("The id of the command that this reply answers.")]
    expires: Annotated[Time | None, doc("The expiry time of the command that this reply answers.")]
    ok: Annotated[bool, doc("Whether the command was carried out.")]
    detail: Annotated[str, doc("What the node did, or why it did not carry out the command.")]
    model: Annotated[Name | None, doc("The model in service.")] = None
    heard_s: Annotated[
        Amount | None,
        doc("The seconds of audio classified since the boot, as in a `health` message's `audio.heard_s`."),
    ] = None
    bytes_left: Annotated[Count | None, doc("The bytes that are left of the node's daily budget, if it has one.")] = (
        None
    )
    alarms: Annotated[list[Name], doc("The names of the alarms that are raised.")] = []

"""The messages in which a node speaks of itself."""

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
    doc("For recent boots, the count in the id of the last passage whose `end` the broker accepted."),
]
SummariesSent = Annotated[
    Annotated[dict[Name, Count], Meta(max_length=100)] | None, doc("The same for the ids of summaries.")
]


class Position(Struct, frozen=True, omit_defaults=True):
    """Where a hydrophone is."""

    latitude: Annotated[float, Meta(ge=-90, le=90), doc("Degrees north.")]
    longitude: Annotated[float, Meta(ge=-180, le=180), doc("Degrees east.")]
    depth_m: Annotated[Annotated[float, Meta(ge=0, le=12_000)] | None, doc("Of the hydrophone.")] = None

    @property
    def place(self) -> Place:
        return self.latitude, self.longitude


StatedPosition = Annotated[
    Position | UnsetType | None,
    doc("From the config, or null if that has none. Not from `classify`, nor before 0.3.0."),
]


class Hydrophone(Struct, frozen=True, omit_defaults=True):
    """Which hydrophone a node has, and its calibration."""

    name: Annotated[Name | None, doc("Its make and serial number.")] = None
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
            "By frequency in Hz, its sensitivity relative to that of `full_scale_db`, as in "
            "`{63: -6, 125: -2, 1000: 0}`. Levels are [corrected](record.md#calibration) for it."
        ),
    ] = None

    @property
    def scale(self) -> Scale:
        return Scale(self.full_scale_db, tuple(sorted((self.response_db or {}).items())))


class Status(Message, kw_only=True):
    """Retained. The broker sends `offline`, the last will, with the time at which the node connected."""

    state: Annotated[Name, known(NodeState), doc("Connected; stopped cleanly; or cut off.")]
    version: Annotated[Name | None, doc("Of edge-uatr.")] = None
    position: Annotated[Position | None, doc("From the config.")] = None
    hydrophone: Annotated[Hydrophone | None, doc("From the config.")] = None
    uptime_s: Annotated[Amount | None, doc("Since the daemon started.")] = None
    bytes_per_day: Annotated[Count | None, doc("Its budget, if it has one.")] = None
    health_every_s: Annotated[
        Amount | None, doc("How often it sends `health`. It is 0 if `link.send` leaves that out.")
    ] = None
    summary_every_s: Annotated[Amount | None, doc("The same for `summary`.")] = None
    passages_sent: PassagesSent = None
    summaries_sent: SummariesSent = None


class AudioHealth(Struct, omit_defaults=True):
    """What became of the audio, counted from the start of the boot."""

    heard_s: Annotated[Amount, doc("Classified.")]
    fault_s: Annotated[Amount, doc("Faults, and time under a `level_drop` or `spectrum_change` alarm.")]
    lost_s: Annotated[Amount, doc("In no window: the device was away, or overran.")]
    clipped_s: Annotated[Amount, doc("The part of `heard_s` that was clipped.")]
    gaps: Annotated[Count, doc("How often the audio broke off.")]
    source: Annotated[str | None, doc("The device or file last opened.")] = None
    sample_rate: Annotated[Count | None, doc("In Hz.")] = None


class OutboxHealth(Struct, omit_defaults=True):
    """What became of the messages, counted from the start of the boot."""

    waiting: Annotated[Count, doc("Messages not yet acknowledged, apart from pictures and clips.")]
    delivered: Annotated[Count, doc("Messages that the broker accepted.")]
    shed: Annotated[dict[Name, Count], doc("Dropped because the outbox was full, by type.")]
    refused: Annotated[dict[Name, Count], doc("Denials by the broker, and messages too large for it, by type.")]
    link_bytes: Annotated[Count, doc("Both ways in the last 24 hours, with TCP/IP and TLS.")]
    shore_bytes: Annotated[Count, doc("The part of that which came with the shore's commands and requests.")] = 0
    evidence_waiting: Annotated[Count, doc("Pictures and parts of clips not yet acknowledged.")] = 0
    evidence_problem: Annotated[str | None, doc("Why pictures or clips are being given up, and what to do.")] = None
    passages_sent: PassagesSent = None
    summaries_sent: SummariesSent = None


class LevelPercentiles(Struct):
    """The 10th, 50th and 90th percentiles of one-second levels since the last `health`."""

    unit: Annotated[Unit, doc("As in a passage.")]
    broadband: Annotated[tuple[Decibels, Decibels, Decibels], doc("From 10 Hz to half the sample rate.")]
    bands: Annotated[dict[Name, tuple[Decibels, Decibels, Decibels]], doc("By nominal centre in Hz.")]


class Health(Message, kw_only=True):
    """Retained. Sent periodically, when the alarms change, after an outage and at a stop."""

    alarms: Annotated[dict[Name, str], doc("[What is wrong](#alarms), each with a sentence. Empty when all is well.")]
    model: ModelId
    uptime_s: Annotated[Amount, doc("Since the daemon started.")]
    every_s: Annotated[Amount, doc("When to expect the next.")]
    audio: Annotated[AudioHealth, doc("What became of every second.")]
    outbox: Annotated[OutboxHealth | None, doc("Null when messages are printed.")]
    latency_ms: Annotated[Amount | None, doc("The mean for a window since the last `health`.")]
    latency_max_ms: Annotated[Amount | None, doc("The worst.")]
    energy_uwh: Annotated[Amount | None, doc("The mean estimate for one window, without the idle board.")]
    cpu_percent: Annotated[Amount, doc("Of one core, for all the daemon's processes.")]
    memory_mb: Annotated[Amount, doc("Resident, for all the daemon's processes.")]
    disk_free_mb: Annotated[Amount | None, doc("Where `state_dir` is.")]
    temperature_c: Annotated[Decibels | None, doc("The hottest sensor.")]
    throttled: Annotated[Count | None, doc("The Pi firmware's `get_throttled` bits.")] = None
    measured_power_w: Annotated[Amount | None, doc("The board's draw, from an hwmon sensor or the Pi 5's PMIC.")] = None
    supply_v: Annotated[Amount | None, doc("The supply's voltage, from an hwmon sensor or a battery's driver.")] = None
    charge_percent: Annotated[Amount | None, doc("From a battery's driver.")] = None
    used_wh: Annotated[Amount | None, doc("Measured, in the last 24 hours or since the start if that is later.")] = None
    levels: Annotated[LevelPercentiles | None, doc("Absent when nothing was heard.")] = None
    types_withheld: Annotated[
        str | None,
        doc("Set while most ships are `vessel` because the model does not know these waters. It says what to do."),
    ] = None
    position: StatedPosition = UNSET


class Model(Message, kw_only=True):
    """A model was taken into service, or was not."""

    event: Annotated[Name, known(ModelEvent), doc("What happened.")]
    model: Annotated[Name, doc("The model in service afterwards.")]
    reason: Annotated[str, doc("Why.")]


class Reply(Message, kw_only=True):
    """The answer to a command."""

    id: Annotated[Name, doc("The command's.")]
    expires: Annotated[Time | None, doc("The command's.")]
    ok: Annotated[bool, doc("Whether it was carried out.")]
    detail: Annotated[str, doc("What was done, or why not.")]
    model: Annotated[Name | None, doc("The model in service.")] = None
    heard_s: Annotated[Amount | None, doc("As in `health`.")] = None
    bytes_left: Annotated[Count | None, doc("Of its budget, if it has one.")] = None
    alarms: Annotated[list[Name], doc("The names of those that are raised.")] = []

"""Everything that goes over MQTT. The reference page and the JSON Schemas are made from these structs.

A message type is a struct here, and a row in `table.py`.
"""

import re
from datetime import datetime
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from edge_uatr.core.levels import Unit
from edge_uatr.core.manifest import Label, Probability
from edge_uatr.core.passages.report import Ending, State
from edge_uatr.core.quality import Fault

NODE_NAME = r"^\w(?:[\w .-]{0,62}\w)?$(?!\n)"
MAX_MESSAGE_BYTES = 65_536
MAX_PUSHED_MODEL_BYTES = 8_000_000


def doc(description: str) -> Meta:
    return Meta(description=description)


T = TypeVar("T")
Time = Annotated[datetime, Meta(tz=True)]
Name = Annotated[str, Meta(min_length=1, max_length=128)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Decibels = Annotated[float, Meta(ge=-1000, le=1000)]
ModelId = Annotated[Name, doc("The model's name and content hash, as `name@hash`.")]
Alarm = Literal[
    "no_audio",
    "bad_signal",
    "level_drop",
    "spectrum_change",
    "hum",
    "clipping",
    "hot",
    "throttled",
    "disk",
    "outbox",
    "refused",
    "name_clash",
    "model",
]
Action = Literal["health", "install", "rollback", "restart"]


class Message(Struct, kw_only=True, omit_defaults=True, tag_field="type", tag=str.lower):
    """The fields that every message from a node has."""

    node: Annotated[str, Meta(pattern=NODE_NAME), doc("The node's name.")]
    boot: Annotated[Name, doc("Random, and new each time the daemon starts.")]
    seq: Annotated[Count, doc("Counts up within a boot. `boot` and `seq` together are unique.")]
    time: Annotated[Time | None, doc("UTC. Where there is an `offset_s`, it is that moment.")]
    clock_synced: Annotated[
        bool | None, doc("Whether the times came from a synchronised clock, or were corrected by one.")
    ] = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Window(Message, kw_only=True):
    """The answer for one window of audio."""

    offset_s: Annotated[Amount, doc("Its start, since the start of the file or the boot. Gaps are included.")]
    duration_s: Annotated[Amount, doc("Its length.")] = 0
    label: Annotated[Label, doc("A ship type, `vessel` (type unsure, or waters unknown), `background` or `fault`.")]
    confidence: Annotated[Probability, doc("The probability that the label is right.")]
    probabilities: Annotated[dict[Label, Probability], doc("By the model's labels. All 0 for a fault.")]
    latency_ms: Annotated[Amount, doc("Measured: resampling, front end, network and sound levels.")]
    energy_uwh: Annotated[Amount, doc("Estimated: 0.9 x `cpu_power_w` x latency, as in the ShuffleFAC paper.")]
    model: ModelId
    fault: Annotated[Fault | None, doc("Zeros; a constant or a repeating buffer; not finite; the network failed.")] = (
        None
    )
    clipped: Annotated[bool, doc("Over 0.1 % of the samples were at full scale.")] = False
    repeated: Annotated[bool, doc("The file was shorter than a window, and was repeated to fill it.")] = False
    file: Annotated[str | None, doc("From `classify` only.")] = None


class Levels(Struct):
    """Mean sound levels."""

    unit: Annotated[Unit, doc("`dBFS` unless `hydrophone.full_scale_db` is set. A full-scale sine is -3 dBFS.")]
    broadband: Annotated[Decibels, doc("From 10 Hz to half the sample rate.")]
    bands: Annotated[dict[Name, Decibels], doc("Decidecade bands, by nominal centre in Hz.")]


class Passage(Message, kw_only=True):
    """A ship comes, stays or goes."""

    id: Annotated[Name, doc("The same in all messages of one passage, and never used again.")]
    state: Annotated[State, doc("`ongoing` repeats while a ship stays long.")]
    offset_s: Annotated[Amount, doc("When its swell began.")]
    duration_s: Annotated[Amount, doc("Up to when its ship was last heard, or to the trough before the next.")]
    label: Annotated[Label, doc("The type, pooled over all windows so far, or `vessel`.")]
    confidence: Annotated[Probability, doc("The pooled probability of that type or, for `vessel`, of any ship.")]
    model: ModelId = "unknown"
    probabilities: Annotated[dict[Label, Probability], doc("By type. Not in `start`.")] = {}
    loudest_offset_s: Annotated[Amount | None, doc("Its loudest moment. Not in `start`.")] = None
    loudest_time: Annotated[Time | None, doc("The same moment in UTC.")] = None
    several: Annotated[bool, doc("Possibly several ships: the type changed, or the level had two peaks.")] = False
    ending: Annotated[
        Ending | None, doc("[Why it ended](passages.md#endings). `ambient` means that it was no ship.")
    ] = None
    levels: Annotated[Levels | None, doc("Over its duration. Not in `start`.")] = None
    rise_db: Annotated[
        Decibels | None,
        doc("Of its peak above the site's quiet, in its own bands. Not in `start`, nor without history."),
    ] = None
    near_peak_s: Annotated[
        Amount | None, doc("How long it was within 6 dB of its peak: short for a near boat. Not in `start`.")
    ] = None
    no_history: Annotated[bool, doc("The model alone opened it, so it may be the site's own sound.")] = False
    clip: Annotated[str | None, doc("The name of its clip, in the node's `clips` folder.")] = None
    file: Annotated[str | None, doc("From `classify` only.")] = None

    @property
    def is_a_ships_end(self) -> bool:
        """Whether this is the one message by which a ship is counted."""
        return self.state == "end" and self.ending != "ambient"


class Position(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Where a hydrophone is."""

    latitude: Annotated[float, Meta(ge=-90, le=90), doc("Degrees north.")]
    longitude: Annotated[float, Meta(ge=-180, le=180), doc("Degrees east.")]
    depth_m: Annotated[Annotated[float, Meta(ge=0, le=12_000)] | None, doc("Of the hydrophone.")] = None


class Hydrophone(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Which hydrophone a node has, and its calibration."""

    name: Annotated[Name | None, doc("Its make and serial number.")] = None
    full_scale_db: Annotated[
        Annotated[float, Meta(ge=60, le=280)] | None,
        doc(
            "The pressure in dB re 1 uPa that gives a full-scale sample, through hydrophone, gain and converter. "
            "With 1 V at full scale, 20 dB of gain and a sensitivity of -165 dB re 1 V/uPa, it is 145."
        ),
    ] = None


class Status(Message, kw_only=True):
    """Retained. The broker sends `offline`, the last will, with the time at which the node connected."""

    state: Annotated[Literal["online", "stopped", "offline"], doc("Connected; stopped cleanly; or cut off.")]
    version: Annotated[Name | None, doc("Of edge-uatr.")] = None
    position: Annotated[Position | None, doc("From the config.")] = None
    hydrophone: Annotated[Hydrophone | None, doc("From the config.")] = None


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

    waiting: Annotated[Count, doc("Messages not yet acknowledged.")]
    delivered: Annotated[Count, doc("Messages that the broker accepted.")]
    shed: Annotated[dict[Name, Count], doc("Dropped because the outbox was full, by type.")]
    refused: Annotated[dict[Name, Count], doc("Denials by the broker, and messages too large for it, by type.")]
    link_bytes: Annotated[Count, doc("Both ways in the last 24 hours, with TCP/IP and TLS.")]


class LevelPercentiles(Struct):
    """The 10th, 50th and 90th percentiles of one-second levels since the last `health`."""

    unit: Annotated[Unit, doc("As in a passage.")]
    broadband: Annotated[tuple[Decibels, Decibels, Decibels], doc("From 10 Hz to half the sample rate.")]
    bands: Annotated[dict[Name, tuple[Decibels, Decibels, Decibels]], doc("By nominal centre in Hz.")]


class Health(Message, kw_only=True):
    """Retained. Sent periodically, when the alarms change, after an outage and at a stop."""

    alarms: Annotated[dict[Alarm, str], doc("What is wrong, each with a sentence. Empty when all is well.")]
    model: ModelId
    uptime_s: Annotated[Amount, doc("Since the daemon started.")]
    every_s: Annotated[Amount, doc("When to expect the next.")]
    audio: Annotated[AudioHealth, doc("What became of every second.")]
    outbox: Annotated[OutboxHealth | None, doc("Null when messages are printed.")]
    latency_ms: Annotated[Amount | None, doc("The mean for a window since the last `health`.")]
    latency_max_ms: Annotated[Amount | None, doc("The worst.")]
    energy_uwh: Annotated[Amount | None, doc("The mean estimate for a window.")]
    cpu_percent: Annotated[Amount, doc("Of one core, for all the daemon's processes.")]
    memory_mb: Annotated[Amount, doc("Resident, for all the daemon's processes.")]
    disk_free_mb: Annotated[Amount | None, doc("Where `state_dir` is.")]
    temperature_c: Annotated[Decibels | None, doc("The hottest sensor.")]
    throttled: Annotated[Count | None, doc("The Pi firmware's `get_throttled` bits.")] = None
    measured_power_w: Annotated[Amount | None, doc("The board's draw, from an hwmon sensor or the Pi 5's PMIC.")] = None
    levels: Annotated[LevelPercentiles | None, doc("Absent when nothing was heard.")] = None
    types_withheld: Annotated[
        str | None,
        doc("Set while most ships are `vessel` because the model does not know these waters. It says what to do."),
    ] = None


class Summary(Message, kw_only=True):
    """Stands in for the windows when they are not sent. Its `time` is that of the first."""

    duration_s: Annotated[Amount, doc("From the start of the first window to the end of the last.")]
    windows: Annotated[dict[Label, Count], doc("How many had each label.")]
    latency_ms: Annotated[Amount, doc("The mean for a window.")]
    energy_uwh: Annotated[Amount, doc("The mean estimate for a window.")]
    model: ModelId


class Model(Message, kw_only=True):
    """A model was taken into service, or was not."""

    event: Annotated[Literal["swapped", "refused", "rolled_back"], doc("What happened.")]
    model: Annotated[Name, doc("The model in service afterwards.")]
    reason: Annotated[str, doc("Why.")]


class Reply(Message, kw_only=True):
    """The answer to a command."""

    id: Annotated[Name, doc("The command's.")]
    expires: Annotated[Time | None, doc("The command's.")]
    ok: Annotated[bool, doc("Whether it was carried out.")]
    detail: Annotated[str, doc("What was done, or why not.")]


class Command(Struct, kw_only=True, omit_defaults=True, tag_field="type", tag=str.lower):
    """From the shore to a node whose config has `commands: true`. Never retain one."""

    id: Annotated[Name, doc("A node runs each id at most once.")]
    expires: Annotated[Time, doc("Refused after this time, by the node's clock.")]
    action: Annotated[Action, doc("What to do.")]
    model: Annotated[
        Annotated[bytes, Meta(max_length=MAX_PUSHED_MODEL_BYTES)] | None, doc("For `install`: the file, in base64.")
    ] = None


def check_node_name(name: str) -> None:
    if not re.match(NODE_NAME, name):
        raise ValueError(
            f"the node name {name!r} goes into topics, so it takes up to 64 letters and digits, "
            "with spaces, '.', '_' or '-' between them, and no '/', '+' or '#'"
        )


def topic(node: str, kind: str) -> str:
    return f"uatr/{node}/{kind}"


def decoded(payload: bytes | str, kind: type[T]) -> T | None:
    """Decode JSON that cannot be trusted. Return None if it is anything but a `kind`."""
    try:
        return msgspec.json.decode(payload, type=kind)
    except (ValueError, RecursionError):
        return None

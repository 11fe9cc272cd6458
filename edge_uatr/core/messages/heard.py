"""The messages that say what a node heard."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct

from edge_uatr.core.levels import SHIPPING_BANDS, Unit
from edge_uatr.core.manifest import Label, Probability
from edge_uatr.core.messages.base import Amount, Count, Decibels, Message, ModelId, Name, Time, doc, known
from edge_uatr.core.messages.condition import Hydrophone, StatedPosition
from edge_uatr.core.passages.report import Ending, State
from edge_uatr.core.quality import Fault

CLIP_PART_BYTES = 45_000
MOST_CLIP_PARTS = 400
"""This is enough for the longest fetch, even of noise that does not compress."""


class Window(Message, kw_only=True):
    """The answer for one window of audio."""

    offset_s: Annotated[Amount, doc("Its start, since the start of the file or the boot. Gaps are included.")]
    duration_s: Annotated[Amount, doc("Its length.")] = 0
    label: Annotated[Label, doc("A ship type, `vessel` (type unsure, or waters unknown), `background` or `fault`.")]
    confidence: Annotated[Probability, doc("The probability that the label is right.")]
    probabilities: Annotated[dict[Label, Probability], doc("By the model's labels. All 0 for a fault.")]
    latency_ms: Annotated[Amount, doc("Measured: resampling, front end, network and sound levels.")]
    energy_uwh: Annotated[Amount, doc("The ShuffleFAC paper's estimate for this window, without the idle board.")]
    model: ModelId
    fault: Annotated[
        Name | None, known(Fault), doc("Zeros; a constant or a repeating buffer; not finite; the network failed.")
    ] = None
    clipped: Annotated[bool, doc("Over 0.1 % of the samples were at full scale.")] = False
    repeated: Annotated[bool, doc("The file was shorter than a window, and was repeated to fill it.")] = False
    file: Annotated[str | None, doc("From `classify` only.")] = None


class Levels(Struct):
    """Energy means of the sound level."""

    unit: Annotated[Unit, doc("`dBFS` unless `hydrophone.full_scale_db` is set. A full-scale sine is -3 dBFS.")]
    broadband: Annotated[Decibels, doc("From 10 Hz to half the sample rate.")]
    bands: Annotated[dict[Name, Decibels], doc("Decidecade bands, by nominal centre in Hz.")]


def shipping_levels(levels: Levels | None) -> list[float | None]:
    """The broadband, 63 Hz and 125 Hz levels, for a table."""
    return [levels.broadband, *map(levels.bands.get, SHIPPING_BANDS)] if levels else [None] * 3


class Passage(Message, kw_only=True):
    """A ship comes, stays or goes."""

    id: Annotated[Name, doc("The same in all messages of one passage: the boot, a hyphen, and a count from 1.")]
    state: Annotated[State, doc("`ongoing` repeats while a ship stays long.")]
    offset_s: Annotated[Amount, doc("When its swell began.")]
    duration_s: Annotated[Amount, doc("Up to when its ship was last heard, or to the trough before the next.")]
    label: Annotated[Label, doc("The type, pooled over all windows so far, or `vessel`.")]
    confidence: Annotated[Probability, doc("The pooled probability of that type or, for `vessel`, of any ship.")]
    model: ModelId = "unknown"
    probabilities: Annotated[dict[Label, Probability], doc("By type. Not in `start`.")] = {}
    loudest_offset_s: Annotated[Amount | None, doc("Its loudest moment. Not in `start`.")] = None
    loudest_time: Annotated[Time | None, doc("The same moment in UTC.")] = None
    several: Annotated[bool, doc("Possibly several ships: one sure type gave way to another.")] = False
    ending: Annotated[
        Name | None, known(Ending), doc("[Why it ended](passages.md#endings). `ambient` means that it was no ship.")
    ] = None
    levels: Annotated[Levels | None, doc("Over its duration. Not in `start`.")] = None
    peak: Annotated[Levels | None, doc("Over its loudest 30 s: broadband, 63 and 125 Hz. Not in `start`.")] = None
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
    position: StatedPosition = UNSET

    @property
    def is_a_ships_end(self) -> bool:
        """Whether this is the one message by which a ship is counted."""
        return self.state == "end" and self.ending != "ambient"


def boot_and_number(passage_id: str) -> tuple[str, int] | None:
    boot, _, number = passage_id.rpartition("-")
    return (boot, int(number)) if boot and number.isascii() and number.isdigit() and len(number) < 10 else None


class Summary(Message, kw_only=True):
    """One part of the [record of the sound](record.md). Its `time` is that of its start."""

    duration_s: Annotated[Amount, doc("From its start to its end.")]
    windows: Annotated[dict[Label, Count], doc("How many had each label.")]
    latency_ms: Annotated[Amount, doc("The mean for a window.")]
    energy_uwh: Annotated[Amount, doc("The mean estimate for one window, without the idle board.")]
    model: ModelId
    id: Annotated[Name | None, doc("The boot, a hyphen, and a count from 1. Passages are counted apart.")] = None
    heard_s: Annotated[Amount, doc("The seconds that were classified.")] = 0
    fault_s: Annotated[Amount, doc("The seconds of faults, or of deafness.")] = 0
    lost_s: Annotated[Amount, doc("The seconds for which the node had no audio.")] = 0
    passage_s: Annotated[Amount, doc("The part of `heard_s` that lay within a passage.")] = 0
    levels: Annotated[Levels | None, doc("The energy means of all that was heard, ships included.")] = None
    hydrophone: Annotated[Hydrophone | None, doc("The calibration behind its levels, from the config.")] = None
    rows: Annotated[bytes | None, doc("The same minute by minute, [packed](record.md#the-packed-rows), in base64.")] = (
        None
    )


class Picture(Message, kw_only=True):
    """A passage's course: its rise above the quiet, by band and time. It follows the passage's `end`."""

    id: Annotated[Name, doc("The passage's.")]
    step_s: Annotated[float, Meta(gt=0, le=86_400), doc("From one column to the next. `time` is that of the first.")]
    lowest_hz: Annotated[float, Meta(gt=0, le=1e6), doc("The decidecade band of the first row.")]
    step_db: Annotated[float, Meta(gt=0, le=100), doc("What one step of a digit stands for.")]
    rows: Annotated[
        list[Annotated[str, Meta(pattern=r"^[0-9a-z.]{1,400}$(?!\n)")]],
        Meta(min_length=1, max_length=40),
        doc("A row for each band, upwards, with a digit in base 36 for each column, or a dot for no audio."),
    ]


class Clip(Message, kw_only=True):
    """One part of a clip, which is a FLAC file at 16 kHz. Its `time` is that of the clip's start."""

    name: Annotated[Name, doc("The file's name. Unless it was fetched, it is in the node's `clips` folder too.")]
    passage: Annotated[Name | None, doc("The id of its passage. A random or fetched clip has none.")] = None
    command: Annotated[Name | None, doc("The id of the `fetch` that asked for it. The fleet does not keep these.")] = (
        None
    )
    part: Annotated[int, Meta(ge=1, le=MOST_CLIP_PARTS), doc("Counted from 1.")]
    parts: Annotated[int, Meta(ge=1, le=MOST_CLIP_PARTS), doc("How many there are.")]
    data: Annotated[bytes, doc(f"Up to {CLIP_PART_BYTES // 1000} kB of the file, in base64.")]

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
"""A clip is sent in parts of this size, so that each still fits into `MAX_MESSAGE_BYTES` in base64."""
MOST_CLIP_PARTS = 400
"""A clip may have this many parts, which is enough for the longest fetch, even of noise that does not compress."""


class Window(Message, kw_only=True):
    """The answer for one window of audio."""

    offset_s: Annotated[
        Amount,
        doc("When the window starts, in seconds since the start of the file or the boot. Gaps in the audio count too."),
    ]
    duration_s: Annotated[Amount, doc("The window's length, in seconds.")] = 0
    label: Annotated[Label, doc("A ship type, `vessel` (type unsure, or waters unknown), `background` or `fault`.")]
    confidence: Annotated[Probability, doc("The probability that the label is right.")]
    probabilities: Annotated[
        dict[Label, Probability], doc("The probability of each of the model's labels. All are 0 for a fault.")
    ]
    latency_ms: Annotated[
        Amount, doc("The measured time that this window took, for resampling, front end, network and sound levels.")
    ]
    energy_uwh: Annotated[
        Amount,
        doc("The energy of this window by the ShuffleFAC paper's estimate, not counting what the idle board draws."),
    ]
    model: ModelId
    fault: Annotated[
        Name | None,
        known(Fault),
        doc(
            "Why the window is a fault. `dead` means zeros, `stuck` a constant or a repeating buffer, `invalid` "
            "samples that are not finite, and `model` that the network failed."
        ),
    ] = None
    clipped: Annotated[bool, doc("Whether over 0.1 % of the samples were at full scale.")] = False
    repeated: Annotated[bool, doc("Whether the file was shorter than a window, and was repeated to fill one.")] = False
    file: Annotated[str | None, doc("The file that the audio came from. Only `classify` gives this field.")] = None


class Levels(Struct):
    """Sound levels, each averaged by energy over some time."""

    unit: Annotated[
        Unit,
        doc("The unit of the levels: `dBFS` unless `hydrophone.full_scale_db` is set. A full-scale sine is -3 dBFS."),
    ]
    broadband: Annotated[Decibels, doc("The level from 10 Hz to half the sample rate.")]
    bands: Annotated[
        dict[Name, Decibels], doc("The level in each decidecade band, by the band's nominal centre in Hz.")
    ]


def shipping_levels(levels: Levels | None) -> list[float | None]:
    """Return the broadband, 63 Hz and 125 Hz levels as three cells of a table. A missing level is None."""
    return [levels.broadband, *map(levels.bands.get, SHIPPING_BANDS)] if levels else [None] * 3


class Passage(Message, kw_only=True):
    """A report that a ship has arrived, is still there, or has gone."""

    id: Annotated[
        Name, doc("The passage's id, which all its messages share. The id is the boot, a hyphen, and a count from 1.")
    ]
    state: Annotated[
        State, doc("How far the passage has got. `ongoing` is sent repeatedly while a ship stays for long.")
    ]
    offset_s: Annotated[
        Amount, doc("When the level began to rise, in seconds since the start of the file or the boot.")
    ]
    duration_s: Annotated[
        Amount,
        doc(
            "The seconds from the start until the ship was last heard, or until the lowest level before the next ship."
        ),
    ]
    label: Annotated[
        Label, doc("The ship's type, pooled over all the passage's windows so far, or `vessel` if no type is named.")
    ]
    confidence: Annotated[
        Probability, doc("The pooled probability of the type in `label` or, for `vessel`, the probability of any ship.")
    ]
    model: ModelId = "unknown"
    probabilities: Annotated[
        dict[Label, Probability], doc("The pooled probability of each type. A `start` lacks this field.")
    ] = {}
    loudest_offset_s: Annotated[
        Amount | None, doc("The passage's loudest moment, counted as `offset_s` is. A `start` lacks this field.")
    ] = None
    loudest_time: Annotated[Time | None, doc("The passage's loudest moment, in UTC.")] = None
    several: Annotated[
        bool,
        doc("Whether the passage may be several ships, because the model was sure of one type and then of another."),
    ] = False
    ending: Annotated[
        Name | None,
        known(Ending),
        doc("[Why the passage ended](passages.md#endings). `ambient` means that the sound was no ship."),
    ] = None
    levels: Annotated[Levels | None, doc("The levels over the whole passage. A `start` lacks this field.")] = None
    peak: Annotated[
        Levels | None,
        doc("The broadband, 63 Hz and 125 Hz levels over the passage's loudest 30 s. A `start` lacks this field."),
    ] = None
    rise_db: Annotated[
        Decibels | None,
        doc(
            "How far the passage's peak rose above the site's quiet, in the bands where the ship stood out most. The "
            "field is absent from a `start`, and while the site has no history."
        ),
    ] = None
    near_peak_s: Annotated[
        Amount | None,
        doc(
            "How long the level was within 6 dB of its peak, which is short for a near boat. A `start` lacks this "
            "field."
        ),
    ] = None
    no_history: Annotated[
        bool,
        doc(
            "Whether the passage started on the model's answer alone, because the site had no history. The sound may "
            "then be the site's own."
        ),
    ] = False
    clip: Annotated[str | None, doc("The name of the passage's clip, in the node's `clips` folder.")] = None
    file: Annotated[str | None, doc("The file that the audio came from. Only `classify` gives this field.")] = None
    position: StatedPosition = UNSET

    @property
    def is_a_ships_end(self) -> bool:
        """Whether this is the one message by which a ship is counted."""
        return self.state == "end" and self.ending != "ambient"


def boot_and_number(passage_id: str) -> tuple[str, int] | None:
    """Split the id of a passage or a summary into its boot and its count. Return None if the id has another form."""
    boot, _, number = passage_id.rpartition("-")
    return (boot, int(number)) if boot and number.isascii() and number.isdigit() and len(number) < 10 else None


class Summary(Message, kw_only=True):
    """One part of the [record of the sound](record.md). The message's `time` is when that part starts."""

    duration_s: Annotated[Amount, doc("The seconds from the summary's start to its end.")]
    windows: Annotated[dict[Label, Count], doc("How many windows had each label.")]
    latency_ms: Annotated[Amount, doc("The mean time taken to process a window.")]
    energy_uwh: Annotated[
        Amount, doc("The mean estimated energy of one window, not counting what the idle board draws.")
    ]
    model: ModelId
    id: Annotated[
        Name | None, doc("The summary's id: the boot, a hyphen, and a count from 1. Passages have a separate count.")
    ] = None
    heard_s: Annotated[Amount, doc("The seconds that were classified.")] = 0
    fault_s: Annotated[
        Amount, doc("The seconds of faulty audio, including time under a `level_drop` or `spectrum_change` alarm.")
    ] = 0
    lost_s: Annotated[Amount, doc("The seconds for which the node had no audio.")] = 0
    passage_s: Annotated[Amount, doc("The part of `heard_s` that lay within a passage.")] = 0
    levels: Annotated[Levels | None, doc("The levels of all that was heard, ships included, averaged by energy.")] = (
        None
    )
    hydrophone: Annotated[
        Hydrophone | None,
        doc("The hydrophone and calibration with which the levels were measured, from the node's config."),
    ] = None
    rows: Annotated[
        bytes | None, doc("The seconds and levels minute by minute, [packed](record.md#the-packed-rows), in base64.")
    ] = None


class Picture(Message, kw_only=True):
    """A passage's rise above the site's quiet, by band and time. The message follows the passage's `end`."""

    id: Annotated[Name, doc("The id of the passage that the picture shows.")]
    step_s: Annotated[
        float,
        Meta(gt=0, le=86_400),
        doc("The seconds from one column to the next. The message's `time` is that of the first column."),
    ]
    lowest_hz: Annotated[float, Meta(gt=0, le=1e6), doc("The nominal centre of the decidecade band in the first row.")]
    step_db: Annotated[float, Meta(gt=0, le=100), doc("The decibels that one step of a digit stands for.")]
    rows: Annotated[
        list[Annotated[str, Meta(pattern=r"^[0-9a-z.]{1,400}$(?!\n)")]],
        Meta(min_length=1, max_length=40),
        doc(
            "There is one row for each band, from the lowest up. Each column is a digit in base 36, or a dot where "
            "there was no audio."
        ),
    ]


class Clip(Message, kw_only=True):
    """One part of a clip, which is a FLAC file at 16 kHz. The message's `time` is when the clip starts."""

    name: Annotated[
        Name, doc("The file's name. Unless the clip was fetched, the file is in the node's `clips` folder too.")
    ]
    passage: Annotated[Name | None, doc("The id of the clip's passage. A random or fetched clip has none.")] = None
    command: Annotated[
        Name | None,
        doc("The id of the `fetch` command that asked for the clip. The fleet does not keep fetched clips."),
    ] = None
    part: Annotated[int, Meta(ge=1, le=MOST_CLIP_PARTS), doc("The number of this part, counted from 1.")]
    parts: Annotated[int, Meta(ge=1, le=MOST_CLIP_PARTS), doc("How many parts the clip has.")]
    data: Annotated[bytes, doc(f"Up to {CLIP_PART_BYTES // 1000} kB of the file, in base64.")]

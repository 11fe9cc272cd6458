"""Reading a data set of labelled recordings, from a CSV or from one folder for each class."""

import hashlib
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from edge_uatr.audio import channels, folders
from edge_uatr.audio.reader import AudioFile
from edge_uatr.common import csv_reader
from edge_uatr.common.errors import UatrError, did_you_mean
from edge_uatr.common.files import as_text
from edge_uatr.core import Samples
from edge_uatr.core.manifest import BACKGROUND, FAULT, VESSEL, Part, label_name
from edge_uatr.data import deepship, pieces

PARTS: dict[str, Part] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
"""These are the names that a folder or a CSV's `split` column may use for each part of a split."""
COLUMN_SYNONYMS = {
    "start_s": ("start", "start_sec", "start_seconds"),
    "end_s": ("end", "end_sec", "end_seconds"),
    "vessel": ("mmsi", "vessel_id", "vessel_name", "ship"),
}
"""A CSV may use these other names for its columns."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    """A file, or a stretch of one, with one label."""

    path: Path
    name: str
    label: str
    start_s: float = 0.0
    end_s: float | None = None
    vessel: str = ""
    site: str = ""
    part: Part | None = None
    sample_rate: int = 0
    duration_s: float = 0.0
    fingerprint: str = ""
    """This hash is of the whole file's samples, so it survives a change of name or of lossless format."""
    channel: int = 1
    cut_from: str = ""
    """If the file is one piece of a longer recording, this names that recording."""

    @property
    def identity(self) -> str:
        """Return a key that one vessel's recordings share: its name or, without one, the file's fingerprint."""
        return self.vessel or self.fingerprint

    def blocks(self) -> Iterator[Samples]:
        with AudioFile(self.path, self.channel) as audio:
            yield from audio.blocks(start_s=self.start_s, end_s=self.end_s)


def labels_of(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """Return the labels for a model of these recordings: the ship types in sorted order, then the background.

    `vessel` is a label only if no recording has a type.
    """
    found = {recording.label for recording in recordings}
    types = sorted(found - {BACKGROUND, VESSEL}) or sorted(found & {VESSEL})
    return (*types, *found & {BACKGROUND})


def read(*data: Path, channel: int = 1) -> list[Recording]:
    """List and measure one or more data sets, and return all of their recordings together."""
    return measured({each: listed(each, channel) for each in data})


def listed(data: Path, channel: int = 1) -> list[Recording]:
    """Return a data set's recordings with their labels, without reading any audio.

    A CSV's `channel` column overrides the `channel` argument.
    """
    if not data.exists():
        raise UatrError(f"{data} does not exist. Give a CSV, or a folder of class folders.")
    csv_path = _csv_of(data)
    recordings = list(_from_csv(csv_path, channel)) if csv_path else _from_folders(data, channel)
    if not recordings:
        raise UatrError(
            f"{csv_path or data} holds no labelled audio. Give a CSV with labels, or a folder of class folders."
        )
    if bad := [r for r in recordings if r.label == FAULT or len(r.label) > 64 or not r.label.isprintable()]:
        raise UatrError(f'{bad[0].name}: a label has up to 64 printable characters, and cannot be "{FAULT}".')
    return recordings


def measured(listed_by_source: Mapping[Path, list[Recording]]) -> list[Recording]:
    """Add each recording's sample rate, duration and fingerprint, and its vessel where that can be worked out.

    All of the audio is read once here, so that every bad file is named before any work starts.
    """
    recordings = []
    for data, unread in listed_by_source.items():
        found = _with_lengths(unread)
        if not _csv_of(data):
            found = [replace(r, vessel=deepship.vessel_of(r.path, r.duration_s)) for r in found]
        recordings += _with_pieces_together(found)
    _refuse_contradictions(recordings)
    return recordings


def _csv_of(data: Path) -> Path | None:
    """Return the CSV that lists the data set, or None if the data set is a folder of class folders."""
    if not data.is_dir():
        return data
    return data / "recordings.csv" if (data / "recordings.csv").is_file() else None


def _from_folders(root: Path, channel: int) -> list[Recording]:
    paths = sorted(folders.find(root))
    # An unpacked archive often has outer folders that hold everything. Skip those, because they name no class.
    depth = 0
    below = [path.relative_to(root).parts for path in paths]
    while len({parts[depth] for parts in below}) == 1 and all(len(parts) > depth + 2 for parts in below):
        if (root.joinpath(*below[0][: depth + 1]) / deepship.metafile_name(below[0][depth])).exists():
            break
        depth += 1
    in_part = [parts[depth].casefold() in PARTS and len(parts) > depth + 2 for parts in below]
    if (is_split := any(in_part)) and not all(in_part):
        raise UatrError(
            f"{paths[in_part.index(False)]} is in no class folder under train, validation or test. Move it."
        )
    recordings = []
    for path, parts in zip(paths, below, strict=True):
        if len(parts) == depth + 1:
            raise UatrError(f"{path} is in no class folder. Move it into one that is named for its label.")
        part = PARTS[parts[depth].casefold()] if is_split else None
        class_folder = parts[depth + 1 if is_split else depth]
        recordings.append(
            Recording(path, as_text("/".join(parts)), label_name(class_folder), part=part, channel=channel)
        )
    return recordings


def _from_csv(path: Path, channel: int) -> Iterator[Recording]:
    unlabelled_rows = 0
    for line, row in csv_reader.rows(path, {"path", "label"}):
        where = f"{path}, line {line}"
        row = {name: row[other] for name, others in COLUMN_SYNONYMS.items() for other in others if other in row} | row
        if not row.get("label"):
            unlabelled_rows += 1
            continue
        if not row.get("path"):
            raise UatrError(f"{where}: the path is empty.")
        start_s, end_s = _seconds(row, "start_s", where) or 0.0, _seconds(row, "end_s", where)
        if end_s is not None and end_s <= start_s:
            raise UatrError(f"{where}: end_s must come after start_s.")
        split = row.get("split", "").casefold()
        if split and split not in PARTS:
            raise UatrError(f'{where}: "{split}" is not the name of a split. {did_you_mean(split, PARTS)}')
        if not re.fullmatch("([1-9][0-9]?)?", row.get("channel", "")):
            raise UatrError(f'{where}: the channel is "{row["channel"]}". Give a number, counted from 1.')
        name = row["path"].replace("\\", "/")
        yield Recording(
            path.parent / name,
            name,
            label_name(row["label"]),
            start_s,
            end_s,
            vessel=" ".join(row.get("vessel", "").upper().split()),
            site=row.get("site", "").casefold(),
            part=PARTS.get(split),
            channel=int(row.get("channel") or channel),
        )
    if unlabelled_rows:
        log.info("Skipped %d rows of %s that have no label.", unlabelled_rows, path)


def _seconds(row: dict[str, str], column: str, where: str) -> float | None:
    if not (text := row.get(column)):
        return None
    whole, comma, fraction = text.partition(",")
    try:
        # "1,250" is a second and a quarter in one country and twenty minutes in another.
        seconds = math.nan if comma and len(fraction) == 3 else float(f"{whole}.{fraction}" if comma else text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise UatrError(f'{where}: {column} is "{text}". Write seconds as a plain number, like 1250.5.')
    return seconds


class _FileFacts(NamedTuple):
    """What reading one channel of a file from start to end has shown."""

    sample_rate: int
    length_s: float
    """In a damaged file, only the audio before the damage is counted."""
    fingerprint: str
    damage: str | None
    """This is the error that stopped the reading, if there was one."""
    louder_channel: int | None
    """This is the number of a channel that is far louder than the chosen one, if there is one."""


def _with_lengths(unread: list[Recording]) -> list[Recording]:
    """Fill in each recording's sample rate, duration and fingerprint. Raise `UatrError` naming all bad files."""
    files = {key: _measure_file(*key) for key in dict.fromkeys((each.path, each.channel) for each in unread)}
    if louder := next(
        ((str(path), file.louder_channel) for (path, _), file in files.items() if file.louder_channel), None
    ):
        log.warning("%s", channels.in_words(*louder))
    recordings, problems = [], []
    for recording in unread:
        rate, length_s, fingerprint, damage, _ = files[recording.path, recording.channel]
        duration_s = min(length_s, recording.end_s or length_s) - recording.start_s
        if damage and (recording.end_s or math.inf) > length_s + 0.01:
            problems.append(damage)
        elif duration_s <= 0:
            problems.append(f"{recording.path} has no audio after {recording.start_s:g} s.")
        recordings.append(replace(recording, sample_rate=rate, duration_s=duration_s, fingerprint=fingerprint))
    if problems:
        raise UatrError("\n  ".join(["repair or remove these recordings first:", *dict.fromkeys(problems)]))
    return recordings


def _measure_file(path: Path, channel: int) -> _FileFacts:
    digest, count, rate, damage, louder = hashlib.sha256(), 0, 1, None, None
    try:
        with AudioFile(path, channel) as audio:
            rate, louder = audio.sample_rate, channels.far_louder_in(path, channel) if audio.channels > 1 else None
            if audio.warning:
                log.warning("%s", audio.warning)
            for block in audio.blocks(1):
                digest.update(block.data)
                count += len(block)
    except UatrError as error:
        damage = str(error)
    return _FileFacts(rate, count / rate, digest.hexdigest()[:12], damage, louder)


def _with_pieces_together(recordings: list[Recording]) -> list[Recording]:
    """Find the short files that were cut from one longer recording, and give them its name as their vessel.

    Files that already have a vessel are left alone.
    """
    by_label: dict[tuple[str, Part | None], dict[Path, float]] = defaultdict(dict)
    for each in recordings:
        if not (each.vessel or each.start_s or each.end_s):
            by_label[each.label, each.part][each.path] = each.duration_s
    wholes = pieces.recordings_cut_from(by_label.values())
    return [replace(r, vessel=wholes[r.path], cut_from=wholes[r.path]) if r.path in wholes else r for r in recordings]


def _refuse_contradictions(recordings: list[Recording]) -> None:
    """Raise `UatrError` if the same audio appears twice with different labels."""
    by_audio = defaultdict(list)
    for recording in recordings:
        by_audio[recording.fingerprint, recording.start_s].append(recording)
    for first, *others in by_audio.values():
        if other := next((r for r in others if r.label != first.label), None):
            raise UatrError(
                f"{first.name} ({first.label}) and {other.name} ({other.label}) are identical audio "
                "with different labels. Remove one."
            )

"""Labelled recordings, from a CSV or from class folders."""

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
SYNONYMS = {
    "start_s": ("start", "start_sec", "start_seconds"),
    "end_s": ("end", "end_sec", "end_seconds"),
    "vessel": ("mmsi", "vessel_id", "vessel_name", "ship"),
}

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
    """A hash of the whole file's samples, so it survives a change of name or of lossless format."""
    channel: int = 1
    cut_from: str = ""
    """If the file is one piece of a longer recording, this names that recording."""

    @property
    def identity(self) -> str:
        """What counts as one vessel: its name or, where the data gives none, the file."""
        return self.vessel or self.fingerprint

    def blocks(self) -> Iterator[Samples]:
        with AudioFile(self.path, self.channel) as audio:
            yield from audio.blocks(start_s=self.start_s, end_s=self.end_s)


def labels_of(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """A model's labels for these recordings: the types in order, then the background."""
    found = {recording.label for recording in recordings}
    types = sorted(found - {BACKGROUND, VESSEL}) or sorted(found & {VESSEL})
    return (*types, *found & {BACKGROUND})


def read(*data: Path, channel: int = 1) -> list[Recording]:
    """One data set, or several as one."""
    return measured({each: listed(each, channel) for each in data})


def listed(data: Path, channel: int = 1) -> list[Recording]:
    """A data set's recordings with their labels, without reading any audio. A CSV's `channel` column goes first."""
    if not data.exists():
        raise UatrError(f"{data} does not exist. Give a CSV, or a folder of class folders.")
    table = _table_of(data)
    recordings = list(_from_csv(table, channel)) if table else _from_folders(data, channel)
    if not recordings:
        raise UatrError(
            f"{table or data} holds no labelled audio. Give a CSV with labels, or a folder of class folders."
        )
    if bad := [r for r in recordings if r.label == FAULT or len(r.label) > 64 or not r.label.isprintable()]:
        raise UatrError(f'{bad[0].name}: a label has up to 64 printable characters, and cannot be "{FAULT}".')
    return recordings


def measured(listed_by_source: Mapping[Path, list[Recording]]) -> list[Recording]:
    """Read all of the audio once, so that every bad file is named before any work starts."""
    recordings = []
    for data, unread in listed_by_source.items():
        found = _with_lengths(unread)
        if not _table_of(data):
            found = [replace(r, vessel=deepship.vessel_of(r.path, r.duration_s)) for r in found]
        recordings += _with_pieces_together(found)
    _refuse_contradictions(recordings)
    return recordings


def _table_of(data: Path) -> Path | None:
    """The CSV that lists the data set, or None if its folders do."""
    if not data.is_dir():
        return data
    return data / "recordings.csv" if (data / "recordings.csv").is_file() else None


def _from_folders(root: Path, channel: int) -> list[Recording]:
    paths = sorted(folders.find(root))
    # Folders that hold everything, as an unpacked archive leaves them, are no class.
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
    blank = 0
    for line, row in csv_reader.rows(path, {"path", "label"}):
        where = f"{path}, line {line}"
        row = {name: row[other] for name, others in SYNONYMS.items() for other in others if other in row} | row
        if not row.get("label"):
            blank += 1
            continue
        if not row.get("path"):
            raise UatrError(f"{where}: the path is empty.")
        start_s, end_s = _seconds(row, "start_s", where) or 0.0, _seconds(row, "end_s", where)
        if end_s is not None and end_s <= start_s:
            raise UatrError(f"{where}: end_s must come after start_s.")
        split = row.get("split", "").casefold()
        if split and split not in PARTS:
            raise UatrError(f'{where}: "{split}" is no split. {did_you_mean(split, PARTS)}')
        if not re.fullmatch("([1-9][0-9]?)?", row.get("channel", "")):
            raise UatrError(f'{where}: the channel is "{row["channel"]}". Count it from 1.')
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
    if blank:
        log.info("Passed over %d rows of %s that have no label.", blank, path)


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


class _File(NamedTuple):
    sample_rate: int
    length_s: float
    """Up to any damage."""
    fingerprint: str
    damage: str | None
    louder_channel: int | None


def _with_lengths(unread: list[Recording]) -> list[Recording]:
    files = {key: _read_through(*key) for key in dict.fromkeys((each.path, each.channel) for each in unread)}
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
        raise UatrError("\n  ".join(["mend or remove these recordings first:", *dict.fromkeys(problems)]))
    return recordings


def _read_through(path: Path, channel: int) -> _File:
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
    return _File(rate, count / rate, digest.hexdigest()[:12], damage, louder)


def _with_pieces_together(recordings: list[Recording]) -> list[Recording]:
    """Where no vessel is named, the recording that a piece was cut from stands for it."""
    by_label: dict[tuple[str, Part | None], dict[Path, float]] = defaultdict(dict)
    for each in recordings:
        if not (each.vessel or each.start_s or each.end_s):
            by_label[each.label, each.part][each.path] = each.duration_s
    wholes = pieces.recordings_cut_from(by_label.values())
    return [replace(r, vessel=wholes[r.path], cut_from=wholes[r.path]) if r.path in wholes else r for r in recordings]


def _refuse_contradictions(recordings: list[Recording]) -> None:
    stretches = defaultdict(list)
    for recording in recordings:
        stretches[recording.fingerprint, recording.start_s].append(recording)
    for first, *others in stretches.values():
        if other := next((r for r in others if r.label != first.label), None):
            raise UatrError(
                f"{first.name} ({first.label}) and {other.name} ({other.label}) are identical audio "
                "with different labels. Remove one."
            )

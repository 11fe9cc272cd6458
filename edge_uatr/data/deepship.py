"""The vessel names in DeepShip's metafiles."""

import csv
import functools
from pathlib import Path

SLACK_S = 1.5


def metafile_name(class_folder: str) -> str:
    return f"{class_folder.lower()}-metafile"


def vessel_of(recording: Path, duration_s: float) -> str:
    """The recording's vessel, or "" unless its number or start time, and its duration, fit exactly one.

    Ids repeat and some durations are wrong, so a number alone proves nothing. The file is `10.wav` or
    `200959.wav`, in the class folder or in a folder such as `20171104-10` below it.
    """
    keys = {recording.stem, recording.parent.name.rpartition("-")[2]}
    names = {
        name
        for folder in recording.parents[:2]
        for number, time, name, seconds in _metafile(folder)
        if keys & {number, time} and abs(seconds - duration_s) <= SLACK_S
    }
    return names.pop() if len(names) == 1 else ""


@functools.lru_cache(maxsize=16)
def _metafile(folder: Path) -> list[tuple[str, str, str, int]]:
    """Number, start time, name and seconds, from rows of: id, AIS type, name, date, time, seconds, range."""
    return [
        (row[0].strip(), row[4].strip(), " ".join(row[2].upper().split()), int(row[5]))
        for path in folder.glob("*-metafile*")
        for row in csv.reader(path.read_text("latin-1").splitlines())
        if len(row) > 5 and row[5].strip().isdecimal()
    ]

"""Looking up vessel names in the metafiles that come with the DeepShip data set."""

import csv
import functools
from pathlib import Path

DURATION_TOLERANCE_S = 1.5
"""A metafile's row fits a recording only if their durations differ by no more than this."""


def metafile_name(class_folder: str) -> str:
    return f"{class_folder.lower()}-metafile"


def vessel_of(recording: Path, duration_s: float) -> str:
    """Return the name of the recording's vessel, or "" unless the metafile rows that fit name exactly one vessel.

    A row fits if it has the recording's number or start time, and also its duration. Ids repeat and some durations are
    wrong, so a number alone proves nothing. The file is `10.wav` or `200959.wav`, in the class folder or in a folder
    such as `20171104-10` below the class folder.
    """
    keys = {recording.stem, recording.parent.name.rpartition("-")[2]}
    names = {
        name
        for folder in recording.parents[:2]
        for number, time, name, seconds in _metafile_rows(folder)
        if keys & {number, time} and abs(seconds - duration_s) <= DURATION_TOLERANCE_S
    }
    return names.pop() if len(names) == 1 else ""


@functools.lru_cache(maxsize=16)
def _metafile_rows(folder: Path) -> list[tuple[str, str, str, int]]:
    """Return the number, start time, vessel name and duration in seconds from each row of a folder's metafiles.

    A metafile's columns are: id, AIS type, name, date, time, seconds, range.
    """
    return [
        (row[0].strip(), row[4].strip(), " ".join(row[2].upper().split()), int(row[5]))
        for path in folder.glob("*-metafile*")
        for row in csv.reader(path.read_text("latin-1").splitlines())
        if len(row) > 5 and row[5].strip().isdecimal()
    ]

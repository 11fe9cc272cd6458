"""The CSV that `label` writes, the user completes and `train` reads."""

import csv
import io
import logging
import os
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from edge_uatr.common import csv_reader
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import keep_copy, write_atomically
from edge_uatr.common.spreadsheet import cells

UNEXPLAINED = "unexplained"
"""This is the `source` of a row that sounded like a ship where no AIS ship fits. The user labels such rows."""

log = logging.getLogger(__name__)


class Row(NamedTuple):
    """One stretch of one audio file. The fields of this tuple are the CSV's columns."""

    path: Path
    label: str
    start_s: float
    end_s: float
    vessel: int | str | None
    range_km: float | None
    speed_kn: float | None
    time: float
    source: str
    heard_as: str | None = None
    spectrogram: Path | None = None
    site: str = ""
    channel: int = 1


class LabelCsv:
    """Collects rows and saves them at `out`, keeping the labels that the user typed into an earlier version."""

    def __init__(self, out: Path) -> None:
        self.seconds: Counter[str] = Counter()
        """This counts the seconds of audio that have each label."""
        self.vessels: dict[str, set[int | str]] = defaultdict(set)
        self.thrown_s: dict[str, float] = defaultdict(float)
        """This counts the seconds of audio that were thrown away, by the reason."""
        self.unexplained: set[int | str | None] = set()
        """This holds the `vessel` cell of each unexplained sound that still has no label."""
        self.pictures = out.with_name(f"{out.stem}-{UNEXPLAINED}")
        """The spectrograms of unexplained sounds go into this folder."""
        self._out, self._earlier_labels, self._text = out, _users_labels(out), io.StringIO()
        self._writer = csv.writer(self._text, lineterminator="\n")
        self._writer.writerow(Row._fields)

    def add(self, row: Row) -> None:
        path, label = self._relative(row.path), row.label
        if row.source == UNEXPLAINED:
            middle_s = (row.start_s + row.end_s) / 2
            label = next(
                (given for start_s, end_s, given in self._earlier_labels[path] if start_s <= middle_s <= end_s), ""
            )
        if not label:
            self.unexplained.add(row.vessel)
        else:
            self.seconds[label] += round(row.end_s - row.start_s)
            self.vessels[label] |= {row.vessel} if row.vessel and row.source != UNEXPLAINED else set()
        seconds = round(row.start_s, 2), round(row.end_s, 2)
        ais = row.vessel, row.range_km and round(row.range_km, 2), row.speed_kn and round(row.speed_kn, 1)
        origin = datetime.fromtimestamp(row.time, UTC), row.source, row.heard_as
        picture = row.spectrogram and self._relative(row.spectrogram)
        self._writer.writerow(
            [path, *cells([label, *seconds, *ais, *origin]), picture, *cells([row.site, row.channel])]
        )

    def save(self) -> None:
        content = self._text.getvalue().encode()
        if backup := keep_copy(self._out, unless=content):
            log.info("The earlier %s, with any edits of yours, is kept as %s.", self._out, backup)
        write_atomically(self._out, content)

    def _relative(self, path: Path) -> str:
        """Return the path relative to the CSV's folder, which is where `train` looks for it.

        A path that a spreadsheet might take for a formula gets `./` in front.
        """
        name = os.path.relpath(path.resolve(), self._out.resolve().parent)
        return name if name[0].isalnum() or name[0] == "." else f"./{name}"


def _users_labels(out: Path) -> dict[str, list[tuple[float, float, str]]]:
    """Read the labels that the user typed into unexplained rows at `out`: (start, end, label) by audio path."""
    given = defaultdict[str, list[tuple[float, float, str]]](list)
    try:
        has_rows = out.is_file() and out.stat().st_size
        for _, row in csv_reader.rows(out, {"path", "label", "start_s", "end_s", "source"}) if has_rows else ():
            if row.get("source") == UNEXPLAINED and row["label"]:
                start_s, end_s = (float(row[name].replace(",", ".")) for name in ("start_s", "end_s"))
                given[row["path"].replace("\\", "/")].append((start_s, end_s, row["label"]))
    except (UatrError, ValueError) as error:
        raise UatrError(
            f"{out} exists, and the labels in it cannot be read: {error} Or choose another --out."
        ) from error
    return given

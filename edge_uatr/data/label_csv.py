"""The CSV that `label` writes, the user completes and `train` reads."""

import csv
import io
import logging
import os
from datetime import datetime, timedelta
from pathlib import Path

from edge_uatr.ais.traffic import Stretch
from edge_uatr.common import csv_reader
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import keep_copy, write_atomically
from edge_uatr.common.spreadsheet import cells

COLUMNS = (
    "path",
    "label",
    "start_s",
    "end_s",
    "vessel",
    "range_km",
    "speed_kn",
    "time",
    "source",
    "heard_as",
    "spectrogram",
)
UNEXPLAINED = "unexplained"

log = logging.getLogger(__name__)


def pictures_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}-{UNEXPLAINED}")


class LabelCsv:
    """Collects labelled stretches, and saves them at `out` with the labels that the user filled in there before."""

    def __init__(self, out: Path) -> None:
        self._out, self._earlier, self._text = out, _labels_given(out), io.StringIO()
        self._writer = csv.DictWriter(self._text, COLUMNS, lineterminator="\n")
        self._writer.writeheader()

    def picture(self, audio: Path, start: datetime, stretch: Stretch) -> Path:
        """With the time, because recorders in different folders give their files the same names."""
        time = start + timedelta(seconds=stretch.start_s)
        return pictures_folder(self._out) / f"{time:%Y%m%dT%H%M%SZ}_{audio.stem}.png"

    def add(self, audio: Path, start: datetime, stretch: Stretch, heard_as: str | None) -> str:
        """A stretch of the file that begins at `start`, unexplained if it was `heard_as` a ship. Return its label."""
        path = self._relative(audio)
        label = self._earlier.get((path, round(stretch.start_s)), "") if heard_as else str(stretch.label)
        time, heard = cells([start + timedelta(seconds=stretch.start_s), heard_as])
        self._writer.writerow(
            {
                "path": path,
                "label": label,
                "start_s": round(stretch.start_s, 2),
                "end_s": round(stretch.end_s, 2),
                "vessel": stretch.mmsi,
                "range_km": stretch.range_km and round(stretch.range_km, 2),
                "speed_kn": stretch.knots and round(stretch.knots, 1),
                "time": time,
                "source": UNEXPLAINED if heard_as else "ais",
                "heard_as": heard,
                "spectrogram": heard_as and self._relative(self.picture(audio, start, stretch)),
            }
        )
        return label

    def save(self) -> None:
        content = self._text.getvalue().encode()
        if backup := keep_copy(self._out, unless=content):
            log.info("The earlier %s, with any edits of yours, is kept as %s.", self._out, backup)
        write_atomically(self._out, content)

    def _relative(self, path: Path) -> str:
        """As `train` will look for it, and so that a spreadsheet cannot take it for a formula."""
        name = os.path.relpath(path.resolve(), self._out.resolve().parent)
        return name if name[0].isalnum() or name[0] == "." else f"./{name}"


def _labels_given(out: Path) -> dict[tuple[str, int], str]:
    """The unexplained rows that the user has labelled since an earlier run."""
    if not (out.is_file() and out.stat().st_size):
        return {}
    try:
        rows = [row for _, row in csv_reader.rows(out, {"path", "label", "start_s", "source"})]
        given = (row for row in rows if row.get("source") == UNEXPLAINED and row["label"])
        return {
            (row["path"].replace("\\", "/"), round(float(row["start_s"].replace(",", ".")))): row["label"]
            for row in given
        }
    except (UatrError, ValueError) as error:
        raise UatrError(f"{out} exists, and its answers cannot be kept: {error} Or choose another --out.") from error

"""From recordings and an AIS log to the CSV that `train` reads."""

import csv
import io
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from edge_uatr.audiofile import AudioFile
from edge_uatr.classifier import Classifier
from edge_uatr.core.manifest import BACKGROUND
from edge_uatr.core.passages import PassageRules, passages_in
from edge_uatr.errors import UatrError
from edge_uatr.files import unused_name, write_atomically
from edge_uatr.lab import ais, table
from edge_uatr.lab.dataset import Recording
from edge_uatr.lab.listening import listen
from edge_uatr.lab.plots import save_spectrogram
from edge_uatr.lab.traffic import Radii, Stretch, Traffic
from edge_uatr.spreadsheet import cells
from edge_uatr.timestamps import ClipTag, Dating, clip_tag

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
SHORTEST_S = 3.0
LONGEST_PICTURE_S = 300.0

log = logging.getLogger(__name__)


class _Dated(NamedTuple):
    path: Path
    start: datetime
    duration_s: float
    sample_rate: int
    tag: ClipTag | None


@dataclass
class Tally:
    seconds: Counter[str] = field(default_factory=Counter)
    vessels: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    thrown_s: Counter[str] = field(default_factory=Counter)
    unexplained: int = 0
    bad_lines: int = 0


def label(
    paths: Sequence[Path],
    logs: Sequence[Path],
    position: tuple[float, float],
    radii: Radii,
    dating: Dating,
    classifier: Classifier,
    out: Path,
    trust_clock: bool = False,
) -> Tally:
    """Write `out`, and a spectrogram of each unexplained passage beside it."""
    earlier, tally = _labels_given(out), Tally()
    files = _dated(paths, dating, trust_clock)
    first, last = (min(f.start.timestamp() for f in files), max(f.start.timestamp() + f.duration_s for f in files))
    traffic = Traffic(position, radii, first, last)
    for reader in map(ais.Log, logs):
        traffic.add(reader)
        tally.bad_lines += reader.bad_lines
        if reader.bad_lines:
            log.warning(
                "Skipped %d bad lines of %s, the first at line %d.",
                reader.bad_lines,
                reader.path,
                reader.first_bad_line,
            )
    traffic.check()

    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for file in files:
        for stretch, heard_as in _listened(file, traffic, classifier):
            seconds = stretch.end_s - stretch.start_s
            if not stretch.label or seconds < SHORTEST_S:
                tally.thrown_s[stretch.why_not or "too short to use"] += round(seconds)
                continue
            row = _row(file, stretch, out)
            if heard_as:
                tally.unexplained += 1
                picture = out.with_name(f"{out.stem}-{UNEXPLAINED}") / f"{file.path.stem}_{stretch.start_s:.0f}s.png"
                title = f"{file.path.name}: heard as {heard_as}, with no AIS ship in range"
                save_spectrogram(
                    file.path, stretch.start_s, min(stretch.end_s, stretch.start_s + LONGEST_PICTURE_S), title, picture
                )
                given = earlier.get((str(row["path"]), round(stretch.start_s)), {}).get("label", "")
                row |= {
                    "label": given,
                    "source": UNEXPLAINED,
                    "heard_as": heard_as,
                    "spectrogram": _relative(picture, out),
                }
            else:
                tally.seconds[stretch.label] += round(seconds)
                tally.vessels[stretch.label] |= {stretch.mmsi} if stretch.mmsi else set()
            writer.writerow(row | dict(zip(("time", "heard_as"), cells([row["time"], heard_as]), strict=True)))
    content = text.getvalue().encode()
    if out.is_file() and out.read_bytes() not in (b"", content):
        backup = out.rename(unused_name(out, ".{}.bak"))
        log.info("The earlier %s, with any edits of yours, is kept as %s.", out, backup)
    write_atomically(out, content)
    return tally


def _labels_given(out: Path) -> dict[tuple[str, int], dict[str, str]]:
    """The unexplained rows that the user has labelled since an earlier run."""
    if not (out.is_file() and out.stat().st_size):
        return {}
    try:
        rows = [row for _, row in table.rows(out, {"path", "label", "start_s", "source"})]
        given = (row for row in rows if row.get("source") == UNEXPLAINED and row["label"])
        return {(row["path"], round(float(row["start_s"].replace(",", ".")))): row for row in given}
    except (UatrError, ValueError) as error:
        raise UatrError(f"{out} exists, and is not from `label`. Choose another --out.") from error


def _dated(paths: Sequence[Path], dating: Dating, trust_clock: bool) -> list[_Dated]:
    files, problems = [], []
    for path in paths:
        try:
            with AudioFile(path) as audio:
                start, tag = dating.start_of(audio), clip_tag(audio)
                if not start:
                    raise UatrError(f"{path} has no readable date in its name or header. Give --time-pattern.")
                if tag and not (tag.clock_synced or trust_clock):
                    raise UatrError(
                        f"{path} is from a clock that was not synchronised. If it was right, give --trust-clock."
                    )
                duration_s = audio.duration_s or sum(map(len, audio.blocks())) / audio.sample_rate
                if not duration_s:
                    raise UatrError(f"{path} holds no audio.")
                files.append(_Dated(path, start, duration_s, audio.sample_rate, tag))
        except UatrError as error:
            problems.append(str(error))
    if problems:
        more = [f"and {len(problems) - 10} more."] if len(problems) > 10 else []
        raise UatrError("\n  ".join([*problems[:10], *more]))
    return files


def _listened(file: _Dated, traffic: Traffic, classifier: Classifier) -> Iterator[tuple[Stretch, str | None]]:
    """The file's stretches. Where AIS shows no ship and one is heard all the same, also what it was heard as."""
    for stretch in traffic.stretches(file.start.timestamp(), file.duration_s):
        if stretch.label != BACKGROUND:
            yield stretch, None
            continue
        if file.tag and file.tag.passage:
            yield stretch, file.tag.label
            continue
        recording = Recording(
            file.path, file.path.name, BACKGROUND, stretch.start_s, stretch.end_s, sample_rate=file.sample_rate
        )
        at_s = stretch.start_s
        for passage in passages_in(listen(classifier, recording).windows, classifier.manifest, PassageRules()):
            start_s = stretch.start_s + passage.offset_s
            yield stretch._replace(start_s=at_s, end_s=start_s), None
            at_s = start_s + passage.duration_s
            yield stretch._replace(start_s=start_s, end_s=at_s), passage.label
        yield stretch._replace(start_s=at_s), None


def _row(file: _Dated, stretch: Stretch, out: Path) -> dict[str, object]:
    return {
        "path": _relative(file.path, out),
        "label": stretch.label,
        "start_s": round(stretch.start_s, 2),
        "end_s": round(stretch.end_s, 2),
        "vessel": stretch.mmsi,
        "range_km": stretch.range_km and round(stretch.range_km, 2),
        "speed_kn": stretch.knots and round(stretch.knots, 1),
        "time": file.start + timedelta(seconds=stretch.start_s),
        "source": "ais",
    }


def _relative(path: Path, out: Path) -> str:
    """As `train` will look for it, and so that a spreadsheet cannot take it for a formula."""
    name = os.path.relpath(path.resolve(), out.resolve().parent)
    return name if name[0].isalnum() or name[0] == "." else f"./{name}"

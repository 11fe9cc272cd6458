"""From recordings and an AIS log to the CSV that `train` reads."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from edge_uatr.ais.log import Log
from edge_uatr.ais.traffic import Radii, Stretch, Traffic
from edge_uatr.audio.clip_tag import ClipTag, clip_tag
from edge_uatr.audio.pictures import save_spectrogram
from edge_uatr.audio.reader import AudioFile
from edge_uatr.audio.start_time import Dating
from edge_uatr.common import parallel
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import needs_text_name
from edge_uatr.core.manifest import BACKGROUND
from edge_uatr.core.passages import Passage, PassageRules, passages_in
from edge_uatr.data.answers import listen
from edge_uatr.data.dataset import Recording
from edge_uatr.data.label_csv import LabelCsv
from edge_uatr.model.classifier import Classifier

DEAD = "the audio was dead, stuck or too short"
UNREADABLE = "its file could not be read to the end"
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
class LabelTotals:
    """How much audio got each label, and how much was thrown away for each reason."""

    seconds: Counter[str] = field(default_factory=Counter)
    vessels: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    thrown_s: Counter[str] = field(default_factory=Counter)
    unexplained: int = 0

    def add(self, label: str, stretch: Stretch) -> None:
        if label:
            self.seconds[label] += round(stretch.end_s - stretch.start_s)
            self.vessels[label] |= {stretch.mmsi} if stretch.mmsi else set()
        else:
            self.unexplained += 1


def label(
    paths: Sequence[Path],
    logs: Sequence[Path],
    position: tuple[float, float],
    radii: Radii,
    dating: Dating,
    classifier: Classifier,
    out: Path,
    trust_clock: bool = False,
) -> LabelTotals:
    """Write `out`, and a spectrogram of each unexplained passage beside it."""
    label_csv, totals = LabelCsv(out), LabelTotals()
    files = _dated(paths, dating, trust_clock)
    traffic = _traffic(logs, position, radii, files)

    def examine(plan: tuple[_Dated, list[Stretch]]) -> list[tuple[Stretch, str | None]]:
        file, stretches = plan
        try:
            found = list(_listened(file, stretches, classifier))
            for stretch, heard_as in found:
                if heard_as and _is_usable(stretch):
                    _draw(file, stretch, heard_as, label_csv.picture(file.path, file.start, stretch))
        except UatrError as error:
            log.error("%s", error)
            return [(Stretch(0, file.duration_s, None, UNREADABLE), None)]
        return found

    plans = ((file, list(traffic.stretches(file.start.timestamp(), file.duration_s))) for file in files)
    for file, found in zip(files, parallel.mapped(examine, plans), strict=True):
        for stretch, heard_as in found:
            if not _is_usable(stretch):
                totals.thrown_s[stretch.why_not or "too short to use"] += round(stretch.end_s - stretch.start_s)
                continue
            totals.add(label_csv.add(file.path, file.start, stretch, heard_as), stretch)
    label_csv.save()
    return totals


def _traffic(logs: Sequence[Path], position: tuple[float, float], radii: Radii, files: list[_Dated]) -> Traffic:
    first = min(file.start.timestamp() for file in files)
    last = max(file.start.timestamp() + file.duration_s for file in files)
    traffic = Traffic(position, radii, first, last)
    for reader in map(Log, logs):
        traffic.add(reader)
        if count := reader.bad_lines:
            log.warning("Skipped %d bad lines of %s, the first at line %d.", count, reader.path, reader.first_bad_line)
    traffic.check()
    return traffic


def _dated(paths: Sequence[Path], dating: Dating, trust_clock: bool) -> list[_Dated]:
    files, problems = [], []
    for path in paths:
        try:
            with AudioFile(needs_text_name(path)) as audio:
                start, tag = dating.start_of(audio), clip_tag(audio)
                if not start:
                    raise UatrError(f"{path} has no readable date in its name or header. Give --time-pattern.")
                if tag and not (tag.clock_synced or trust_clock):
                    raise UatrError(
                        f"{path} is from a clock that was not synchronised. If it was right, give --trust-clock."
                    )
                if not (duration_s := audio.length_s()):
                    raise UatrError(f"{path} holds no audio.")
                files.append(_Dated(path, start, duration_s, audio.sample_rate, tag))
        except UatrError as error:
            problems.append(str(error))
    if problems:
        more = [f"and {len(problems) - 10} more."] if len(problems) > 10 else []
        raise UatrError("\n  ".join([*problems[:10], *more]))
    return files


def _listened(file: _Dated, stretches: list[Stretch], classifier: Classifier) -> Iterator[tuple[Stretch, str | None]]:
    """The file's stretches. Where AIS shows no ship and one is heard all the same, also what it was heard as."""
    for stretch in stretches:
        if not _is_usable(stretch):
            yield stretch, None
            continue
        recording = Recording(
            file.path, file.path.name, BACKGROUND, stretch.start_s, stretch.end_s, sample_rate=file.sample_rate
        )
        if not (windows := listen(classifier, recording).windows):
            yield Stretch(stretch.start_s, stretch.end_s, None, DEAD), None
        elif stretch.label != BACKGROUND:
            yield stretch, None
        elif file.tag and file.tag.passage:
            yield stretch, file.tag.label
        else:
            yield from _cut_at(passages_in(windows, classifier.manifest, PassageRules()), stretch)


def _cut_at(passages: list[Passage], stretch: Stretch) -> Iterator[tuple[Stretch, str | None]]:
    at_s = stretch.start_s
    for passage in passages:
        start_s = stretch.start_s + passage.offset_s
        yield stretch._replace(start_s=at_s, end_s=start_s), None
        at_s = start_s + passage.duration_s
        yield stretch._replace(start_s=start_s, end_s=at_s), passage.label
    yield stretch._replace(start_s=at_s), None


def _is_usable(stretch: Stretch) -> bool:
    return bool(stretch.label) and stretch.end_s - stretch.start_s >= SHORTEST_S


def _draw(file: _Dated, stretch: Stretch, heard_as: str, picture: Path) -> None:
    title = f"{file.path.name}: heard as {heard_as}, with no AIS ship in range"
    end_s = min(stretch.end_s, stretch.start_s + LONGEST_PICTURE_S)
    save_spectrogram(file.path, stretch.start_s, end_s, title, picture)

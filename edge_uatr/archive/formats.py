"""The ways in which `classify` writes its results."""

import csv
import itertools
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

import msgspec

from edge_uatr.common.spreadsheet import cells, printable
from edge_uatr.core.messages import Passage, Window

Result = Window | Passage


class Format(ABC):
    """Writes results to standard output. With `passages_only` it is given no windows."""

    def __init__(self, labels: Sequence[str], max_hz: float, channel: int, passages_only: bool) -> None:
        self._labels, self._max_hz, self._channel, self._passages_only = labels, max_hz, channel, passages_only
        self._begin()

    @abstractmethod
    def write(self, result: Result) -> None: ...

    def end_file(self, duration_s: float) -> None:
        sys.stdout.flush()

    def _begin(self) -> None:  # noqa: B027
        """Write the header, if there is one."""

    def _is_row(self, result: Result) -> bool:
        """A table lists either windows or finished passages, never both."""
        return isinstance(result, Window) or (self._passages_only and result.state == "end")


class JsonLines(Format):
    """The messages that a node would send, one to a line."""

    def write(self, result: Result) -> None:
        sys.stdout.write(msgspec.json.encode(result).decode() + "\n")


class Csv(Format):
    """A row for each window, or for each passage."""

    def _begin(self) -> None:
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        more = (
            ["several", "loudest_offset_s", "level", "unit"]
            if self._passages_only
            else ["clipped", *(f"p_{label}" for label in self._labels)]
        )
        self._writer.writerow(cells(["file", "time", "offset_s", "duration_s", "label", "confidence", *more]))

    def write(self, r: Result) -> None:
        if not self._is_row(r):
            return
        more: list[object]
        if isinstance(r, Window):
            more = [int(r.clipped), *r.probabilities.values()]
        else:
            more = [int(r.several), r.loudest_offset_s, r.levels and r.levels.broadband, r.levels and r.levels.unit]
        self._writer.writerow(cells([r.file, r.time, r.offset_s, r.duration_s, r.label, r.confidence, *more]))


class Raven(Format):
    """A selection table. Raven places the rows of several files by `Begin Path` and `File Offset (s)`."""

    def _begin(self) -> None:
        self._selections = itertools.count(1)
        self._file_start_s = 0.0
        times = ["Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"]
        self._row("Selection", "View", "Channel", *times, "Begin Path", "File Offset (s)", "Label", "Confidence")

    def write(self, r: Result) -> None:
        if self._is_row(r):
            begin_s = self._file_start_s + r.offset_s
            box = round(begin_s, 3), round(begin_s + r.duration_s, 3), 0, round(self._max_hz)
            self._row(
                next(self._selections), "Spectrogram 1", self._channel, *box, r.file, r.offset_s, r.label, r.confidence
            )

    def end_file(self, duration_s: float) -> None:
        self._file_start_s += duration_s
        super().end_file(duration_s)

    def _row(self, *values: object) -> None:
        print(*cells(values), sep="\t")


class Table(Format):
    """For people: one line for each run of windows with one label, and the passages at the end of each file."""

    def _begin(self) -> None:
        self._file: str | None = None
        self._first: Window | None = None
        self._end_s = self._confidence = 0.0
        self._notes: Counter[str] = Counter()
        self._passages: list[Passage] = []

    def write(self, result: Result) -> None:
        if result.file != self._file:
            self._file = result.file
            started = f"  (starts {result.time:%Y-%m-%d %H:%M:%S} UTC)" if result.time and not result.offset_s else ""
            print(printable(str(result.file)), started, sep="")
        if isinstance(result, Passage):
            if result.state == "end":
                self._passages.append(result)
            return
        if self._first and self._first.label != result.label:
            self._end_run()
        self._first = self._first or result
        self._end_s = result.offset_s + result.duration_s
        self._confidence += result.confidence
        self._notes["window"] += 1
        flags = {result.fault: True, "clipped": result.clipped, "repeated": result.repeated}
        self._notes.update(name for name, is_set in flags.items() if name and is_set)

    def end_file(self, duration_s: float) -> None:
        self._end_run()
        for p in self._passages:
            note = "passage, possibly of several ships" if p.several else "passage"
            self._line(p.offset_s, p.offset_s + p.duration_s, p.label, p.confidence, note)
        self._begin()
        super().end_file(duration_s)

    def _end_run(self) -> None:
        if first := self._first:
            count = self._notes.pop("window")
            notes = [f"{count} window{'s' if count > 1 else ''}", *(f"{n} {note}" for note, n in self._notes.items())]
            self._line(first.offset_s, self._end_s, first.label, self._confidence / count, ", ".join(notes))
        self._first, self._confidence, self._notes = None, 0.0, Counter()

    def _line(self, start_s: float, end_s: float, label: str, confidence: float, note: str) -> None:
        print(f"  {_clock(start_s)} - {_clock(end_s)}  {label:<12} {confidence:.2f}  {note}")


def _clock(seconds: float) -> str:
    return f"{int(seconds // 3600)}:{int(seconds // 60 % 60):02}:{seconds % 60:04.1f}"


FORMATS: dict[str, type[Format]] = {
    "table": Table,
    "jsonl": JsonLines,
    "csv": Csv,
    "raven": Raven,
}

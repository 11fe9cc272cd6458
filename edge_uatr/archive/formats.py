"""The ways in which `classify` writes its results."""

import csv
import itertools
import sys
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from datetime import timedelta

import msgspec

from edge_uatr.archive.results import Result
from edge_uatr.common.spreadsheet import cells, printable
from edge_uatr.core import days, verdict
from edge_uatr.core.levels import BANDS_HZ, SHIPPING_BANDS, Powers, Scale, percentile, stacked
from edge_uatr.core.manifest import VESSEL, Manifest
from edge_uatr.core.messages import Passage, Window


class Format(ABC):
    """Writes results to standard output. With `passages_only` it is given no windows."""

    needs_levels = True
    """Even if it is not `passages_only`."""

    def __init__(self, manifest: Manifest, channel: int, passages_only: bool) -> None:
        self._manifest, self._channel, self._passages_only = manifest, channel, passages_only
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self._begin()

    @abstractmethod
    def write(self, result: Result) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Write what has been held back."""

    def _begin(self) -> None:  # noqa: B027
        """Write the header, if there is one."""

    def _is_row(self, message: Window | Passage) -> bool:
        """A table lists either windows or finished passages, never both."""
        return isinstance(message, Window) or (self._passages_only and message.is_a_ships_end)


class JsonLines(Format):
    """The messages that a node would send, one to a line."""

    def write(self, result: Result) -> None:
        sys.stdout.write(msgspec.json.encode(result.message).decode() + "\n")


class Csv(Format):
    """A row for each window, or for each passage."""

    needs_levels = False

    def _begin(self) -> None:
        more = ["clipped", *(f"p_{label}" for label in self._manifest.labels)]
        if self._passages_only:
            more = ["several", "loudest_offset_s", "level", "unit", "rise_db", "near_peak_s", "no_history"]
        self._writer.writerow(cells(["file", "time", "offset_s", "duration_s", "label", "confidence", *more]))

    def write(self, result: Result) -> None:
        if not self._is_row(m := result.message):
            return
        more: list[object]
        if isinstance(m, Window):
            more = [int(m.clipped), *m.probabilities.values()]
        else:
            more = [int(m.several), m.loudest_offset_s, m.levels and m.levels.broadband, result.scale.unit]
            more += [m.rise_db, m.near_peak_s, int(m.no_history)]
        self._writer.writerow(cells([m.file, m.time, m.offset_s, m.duration_s, m.label, m.confidence, *more]))


class Raven(Format):
    """A selection table. Raven places the rows of several files by `Begin Path` and `File Offset (s)`."""

    needs_levels = False

    def _begin(self) -> None:
        self._selections = itertools.count(1)
        times = ["Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"]
        self._row("Selection", "View", "Channel", *times, "Begin Path", "File Offset (s)", "Label", "Confidence")

    def write(self, result: Result) -> None:
        if self._is_row(m := result.message):
            high_hz, rate = round(self._manifest.front_end.max_hz), result.placed.piece.sample_rate
            box = *(round(s, 3) for s in result.end_to_end_s), 0, min(high_hz, (rate - 1) // 2) if rate else high_hz
            view = next(self._selections), "Spectrogram 1", self._channel
            self._row(*view, *box, m.file, m.offset_s, m.label, m.confidence)

    def _row(self, *values: object) -> None:
        print(*cells(values), sep="\t")


class Table(Format):
    """For people: under each file, a line for each run of windows with one label, and then its passages."""

    def _begin(self) -> None:
        self._file: str | None = None
        self._first: Window | None = None
        self._end_s = self._confidence = 0.0
        self._notes: Counter[str] = Counter()
        self._passages: list[Passage] = []

    def write(self, result: Result) -> None:
        if isinstance(message := result.message, Passage):
            if message.state == "end":
                self._passages.append(message)
            if self._passages_only:
                self.finish()
            return
        if message.file != self._file:
            self.finish()
            self._name(message)
        if self._first and self._first.label != message.label:
            self._end_run()
        self._first = self._first or message
        self._end_s = message.offset_s + message.duration_s
        self._confidence += message.confidence
        self._notes["window"] += 1
        flags = {message.fault: True, "clipped": message.clipped, "repeated": message.repeated}
        self._notes.update(name for name, is_set in flags.items() if name and is_set)

    def finish(self) -> None:
        self._end_run()
        for p in self._passages:
            self._name(p)
            self._line(p.offset_s, p.offset_s + p.duration_s, p.label, p.confidence, _in_words(p))
        self._passages = []

    def _name(self, m: Window | Passage) -> None:
        if m.file != self._file:
            self._file = m.file
            start = m.time and m.time - timedelta(seconds=m.offset_s - 0.001)
            started = f"  (starts {start:%Y-%m-%d %H:%M:%S} UTC)" if start else ""
            print(printable(str(m.file)), started, sep="")

    def _end_run(self) -> None:
        if first := self._first:
            count = self._notes.pop("window")
            notes = [f"{count} window{'s' if count > 1 else ''}", *(f"{n} {note}" for note, n in self._notes.items())]
            self._line(first.offset_s, self._end_s, first.label, self._confidence / count, ", ".join(notes))
        self._first, self._confidence, self._notes = None, 0.0, Counter()

    def _line(self, start_s: float, end_s: float, label: str, confidence: float, note: str) -> None:
        print(f"  {_clock(start_s)} - {_clock(end_s)}  {label:<12} {confidence:.2f}  {note}")


class Days(Format):
    """A row for each recorder and UTC day, as in the fleet's days.csv. Undated audio has one row, with no day."""

    LEVEL_COLUMNS = (0, *(1 + BANDS_HZ.index(int(hz)) for hz in SHIPPING_BANDS))

    def _begin(self) -> None:
        self._days: dict[str, dict[int | None, days.Day]] = defaultdict(lambda: defaultdict(days.Day))
        self._minute: list[Powers] = []
        self._minute_of: tuple[days.Day, Scale] | None = None
        self._stream, self._counted_s = -1, 0.0

    def write(self, result: Result) -> None:
        message, window, tag = result.message, result.source, result.placed.piece.tag
        number = int(message.time.timestamp() // days.DAY_S) if message.time else None
        day = self._days[tag.node if tag else result.placed.recorder if message.time else "undated"][number]
        if isinstance(message, Passage):
            day.passages[message.label] += int(message.is_a_ships_end)
            return
        assert isinstance(window, verdict.Window)
        counted_s = self._counted_s if result.placed.stream == self._stream else 0.0
        self._stream, self._counted_s = result.placed.stream, window.end_s
        if window.fault:
            day.fault_s += window.end_s - max(counted_s, window.offset_s)
        else:
            day.heard_s += window.end_s - max(counted_s, window.offset_s)
        day.models.add(message.model)
        day.add_costs(1, message.latency_ms, message.energy_uwh)
        if len(self._minute) >= 60 or not self._minute_of or self._minute_of[0] is not day:
            self._end_minute()
            self._minute_of = day, result.scale
        self._minute += [second.powers for second in window.seconds]

    def finish(self) -> None:
        self._end_minute()
        labels = sorted({*self._manifest.types, VESSEL})
        self._writer.writerow(cells(days.header(labels)))
        for name, own in self._days.items():
            self._writer.writerows(map(cells, days.rows(name, {n: d for n, d in own.items() if n is not None}, labels)))
            if None in own:
                self._writer.writerow(cells([name, None, *own[None].cells(labels)]))

    def _end_minute(self) -> None:
        if self._minute_of and self._minute:
            day, scale = self._minute_of
            medians = percentile(stacked(self._minute)[:, self.LEVEL_COLUMNS], 50)
            day.add_levels(scale.unit, len(self._minute), scale(medians))
        self._minute = []


def _in_words(passage: Passage) -> str:
    if not passage.is_a_ships_end:
        return "the site's own sound, and no ship"
    rise = "by the model alone" if passage.no_history else f"{passage.rise_db:.0f} dB above the quiet"
    return f"passage, {rise}" + (", possibly of several ships" if passage.several else "")


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


FORMATS: dict[str, type[Format]] = {"table": Table, "jsonl": JsonLines, "csv": Csv, "raven": Raven, "days": Days}

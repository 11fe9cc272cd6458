"""The ways in which `classify` writes its results."""

import csv
import itertools
import sys
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from datetime import timedelta

import msgspec

from edge_uatr.archive.results import Recorded, Result
from edge_uatr.common.spreadsheet import cells, printable
from edge_uatr.core.manifest import VESSEL, Manifest
from edge_uatr.core.messages import Passage, Window
from edge_uatr.core.messages.heard import shipping_levels
from edge_uatr.core.record import days, levels_table
from edge_uatr.core.record.rows import Rows
from edge_uatr.core.record.totals import Totals, totals_of


class Format(ABC):
    """Writes results to standard output. If `passages_only` is set, `write` is given no windows."""

    needs_levels = True
    """True if sound levels must be measured for this format even when `passages_only` is not set."""
    needs_record = False
    """True if the format is made from the minute-by-minute record of the sound, which `record` receives."""

    def __init__(self, manifest: Manifest, channel: int, passages_only: bool) -> None:
        self._manifest, self._channel, self._passages_only = manifest, channel, passages_only
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self._begin()

    @abstractmethod
    def write(self, result: Result) -> None: ...

    def record(self, recorded: Recorded) -> None:  # noqa: B027
        """Take the next minutes of the record of the sound. This is called only if `needs_record` is true."""

    def finish(self) -> None:  # noqa: B027
        """Write what has been held back."""

    def _begin(self) -> None:  # noqa: B027
        """Write the header, if there is one."""

    def _is_row(self, message: Window | Passage) -> bool:
        """Whether the message gets a row. A table lists either windows or finished passages, never both."""
        return isinstance(message, Window) or (self._passages_only and message.is_a_ships_end)


class JsonLines(Format):
    """Writes the JSON messages that a node would send, one to a line."""

    def write(self, result: Result) -> None:
        sys.stdout.write(msgspec.json.encode(result.message).decode() + "\n")


class Csv(Format):
    """Writes a CSV with a row for each window, or for each passage."""

    needs_levels = False

    def _begin(self) -> None:
        more = ["clipped", *(f"p_{label}" for label in self._manifest.labels)]
        if self._passages_only:
            more = ["several", "loudest_offset_s", "level", "unit", "rise_db", "near_peak_s", "no_history"]
            more += days.PEAK_COLUMNS
        self._writer.writerow(cells(["file", "time", "offset_s", "duration_s", "label", "confidence", *more]))

    def write(self, result: Result) -> None:
        if not self._is_row(m := result.message):
            return
        more: list[object]
        if isinstance(m, Window):
            more = [int(m.clipped), *m.probabilities.values()]
        else:
            more = [int(m.several), m.loudest_offset_s, m.levels and m.levels.broadband, result.scale.unit]
            more += [m.rise_db, m.near_peak_s, int(m.no_history), *shipping_levels(m.peak)]
        self._writer.writerow(cells([m.file, m.time, m.offset_s, m.duration_s, m.label, m.confidence, *more]))


class Raven(Format):
    """Writes a selection table for Raven, which finds each row's audio by `Begin Path` and `File Offset (s)`."""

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
    """Writes a table for people to read.

    Under each file's name comes a line for each run of windows with the same label, and then a line for each passage.
    """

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
            self._print_heading(message)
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
            self._print_heading(p)
            self._print_line(p.offset_s, p.offset_s + p.duration_s, p.label, p.confidence, _passage_note(p))
        self._passages = []

    def _print_heading(self, m: Window | Passage) -> None:
        """Print the name and start time of the message's file, unless the last heading was for the same file."""
        if m.file != self._file:
            self._file = m.file
            start = m.time and m.time - timedelta(seconds=m.offset_s - 0.001)
            started = f"  (starts {start:%Y-%m-%d %H:%M:%S} UTC)" if start else ""
            print(printable(str(m.file)), started, sep="")

    def _end_run(self) -> None:
        """Print the line for the current run of windows with one label, and begin a new run."""
        if first := self._first:
            count = self._notes.pop("window")
            notes = [f"{count} window{'s' if count > 1 else ''}", *(f"{n} {note}" for note, n in self._notes.items())]
            self._print_line(first.offset_s, self._end_s, first.label, self._confidence / count, ", ".join(notes))
        self._first, self._confidence, self._notes = None, 0.0, Counter()

    def _print_line(self, start_s: float, end_s: float, label: str, confidence: float, note: str) -> None:
        print(f"  {_as_h_mm_ss(start_s)} - {_as_h_mm_ss(end_s)}  {label:<12} {confidence:.2f}  {note}")


class Days(Format):
    """Writes a row for each recorder and UTC day, as in the fleet's days.csv. Undated audio gets one row in all."""

    needs_record = True

    def _begin(self) -> None:
        self._days: dict[str, dict[int | None, days.Day]] = defaultdict(lambda: defaultdict(days.Day))
        self._spans: dict[str, tuple[float, float]] = {}
        """This maps each recorder to the times at which its record begins and ends."""

    def write(self, result: Result) -> None:
        if isinstance(message := result.message, Passage) and message.is_a_ships_end:
            tag, time = result.placed.piece.tag, message.time.timestamp() if message.time else None
            self._day(tag.node if tag else result.placed.recorder, time).passages[message.label] += 1

    def record(self, recorded: Recorded) -> None:
        name, scale = recorded.name, recorded.scale
        for row, model, windows, latency_ms, energy_uwh in recorded.minutes:
            (totals,) = totals_of(row, recorded.is_synced is not False, (windows.total(), latency_ms, energy_uwh))
            start, end = float(row.start[0]), float(row.end[0])
            day = self._day(name, start if recorded.is_dated else None)
            day.add(Totals._make(totals.tolist()), model, scale.unit, scale.in_words())
            if recorded.is_dated:
                first, last = self._spans.get(name, (start, end))
                self._spans[name] = min(first, start), max(last, end)

    def finish(self) -> None:
        labels = sorted({*self._manifest.types, VESSEL})
        self._writer.writerow(cells(days.header(labels)))
        for name, own in self._days.items():
            dated = {n: own[n] for n in days.numbers_to_show([n for n in own if n is not None])}
            first, last = self._spans.get(name, (0, 0))
            for number, day in dated.items():
                day.expected_s = min(last, (number + 1) * days.DAY_S) - max(first, number * days.DAY_S)
            self._writer.writerows(map(cells, days.rows(name, dated, labels)))
            if None in own:
                self._writer.writerow(cells([name, None, *own[None].cells(labels)]))

    def _day(self, name: str, time: float | None) -> days.Day:
        return self._days["undated"][None] if time is None else self._days[name][int(time // days.DAY_S)]


class Levels(Format):
    """Writes a row for each minute, as in the fleet's levels.csv. An undated file's minutes count from its start."""

    needs_record = True

    def _begin(self) -> None:
        sys.stdout.write(levels_table.HEADER)

    def write(self, result: Result) -> None:
        """Windows and passages have no rows here."""

    def record(self, recorded: Recorded) -> None:
        rows = Rows.joined([minute.row for minute in recorded.minutes])
        lines = levels_table.lines(recorded.name, rows, recorded.scale, recorded.is_synced, recorded.is_dated)
        sys.stdout.writelines(lines)


def _passage_note(passage: Passage) -> str:
    if not passage.is_a_ships_end:
        return "the site's own sound, and no ship"
    rise = "by the model alone" if passage.no_history else f"{passage.rise_db:.0f} dB above the quiet"
    return f"passage, {rise}" + (", possibly of several ships" if passage.several else "")


def _as_h_mm_ss(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


FORMATS: dict[str, type[Format]] = {
    "table": Table,
    "jsonl": JsonLines,
    "csv": Csv,
    "raven": Raven,
    "days": Days,
    "levels": Levels,
}

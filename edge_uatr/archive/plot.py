"""The picture that `classify --plot` draws."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from edge_uatr.archive.results import Result
from edge_uatr.audio.joining import Collection
from edge_uatr.audio.pictures import COLUMNS, Spectrogram, colours, label_times, picture_path
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import as_text
from edge_uatr.core.levels import Scale
from edge_uatr.core.messages import Passage

AMBIENT = "the site's own sound"
"""The legend gives this name to a passage that turned out to be no ship."""


class Timeline:
    """Draws one recorder's spectrogram, the level above the site's quiet level, and the labels and passages."""

    def __init__(self, out: Path, labels: Sequence[str], collection: Collection) -> None:
        self._out, self._colours, self._collection = (
            picture_path(out),
            colours(labels) | {AMBIENT: "#d9d0b8"},
            collection,
        )
        self._first = next(iter(collection), None)
        self._end_s, self._files = 0.0, 0
        for placed in collection:
            if placed.stream or placed.piece.duration_s is None:
                raise UatrError("--plot draws one file, or the dated files of one recorder.")
            self._end_s, self._files = placed.end_s, self._files + (0 if placed.piece.from_s else 1)
        self._scale = Scale()
        self._runs: list[tuple[str, float, float]] = []
        """Each entry is the label, start and end of a run of adjoining windows with the same label."""
        self._passages: list[tuple[Passage, float]] = []
        self._rises_db = np.full(min(COLUMNS, max(1, int(self._end_s // 6))), np.nan)

    def add(self, result: Result) -> None:
        message, start_s, self._scale = result.message, result.source.offset_s, result.scale
        if isinstance(message, Passage):
            if message.state == "end":
                self._passages.append((message, start_s))
            return
        end_s = start_s + message.duration_s
        if result.rise_db is not None:
            column = int(start_s / self._end_s * len(self._rises_db))
            self._rises_db[column] = np.fmax(self._rises_db[column], result.rise_db)
        if self._runs and self._runs[-1][0] == message.label and start_s < self._runs[-1][2] + 0.01:
            start_s = self._runs.pop()[1]
        self._runs.append((message.label, start_s, end_s))

    def save(self) -> None:
        if not (self._first and self._runs):
            return
        figure = Figure((12, 7.5), layout="constrained")
        top, rise, windows, passages = figure.subplots(4, sharex=True, height_ratios=[8, 3, 0.8, 0.8])
        Spectrogram(self._collection, self._collection.reading, 0, self._end_s).draw(top, self._scale)
        others = f" and {self._files - 1} more" if self._files > 1 else ""
        top.set_title(as_text(self._first.piece.path.name) + others)
        rise.stairs(self._rises_db, np.linspace(0, self._end_s, len(self._rises_db) + 1), baseline=None, color="0.2")
        rise.set(ylabel="dB above the quiet")
        rise.grid(axis="y", alpha=0.3)
        spans = [(p.label if p.is_a_ships_end else AMBIENT, at_s, at_s + p.duration_s) for p, at_s in self._passages]
        self._draw_bars(windows, "windows", self._runs, "none")
        self._draw_bars(passages, "passages", spans, "white" if len(spans) < 100 else "none")
        for p, at_s in self._passages:
            if p.is_a_ships_end and p.duration_s > self._end_s / 12:
                words = f"{p.label} {p.confidence:.2f}{', several?' if p.several else ''}"
                passages.text(at_s + p.duration_s / 2, 0.5, words, ha="center", va="center", color="white")
        label_times(passages, self._first.piece.start)
        shown = sorted({label for label, _, _ in self._runs + spans})
        key = [Patch(color=self._colours[label], label=label) for label in shown]
        figure.legend(handles=key, loc="outside lower center", ncols=8)
        figure.savefig(self._out)

    def _draw_bars(self, axes: Axes, name: str, bars: list[tuple[str, float, float]], edge: str) -> None:
        tints = [self._colours[label] for label, _, _ in bars]
        spans = [(start_s, end_s - start_s) for _, start_s, end_s in bars]
        axes.broken_barh(spans, (0, 1), facecolors=tints, edgecolors=edge)
        axes.set(ylim=(0, 1))
        axes.set_yticks([0.5], [name])

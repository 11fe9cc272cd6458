"""Drawing spectrograms of recordings, with the colours and time axes that the plots share."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase

from edge_uatr.audio.joining import Placed
from edge_uatr.audio.survey import Reading
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.levels import Scale, decibels
from edge_uatr.core.record.days import DAY_S

COLUMNS, ROWS = 1200, 300
"""A spectrogram has at most about this many steps of time, and this many bands of frequency."""
LOWEST_HZ, HIGHEST_HZ = 10, 8000
COLOURS = {
    "cargo": "#0072b2",
    "passenger": "#009e73",
    "tanker": "#d55e00",
    "tug": "#cc79a7",
    "vessel": "#8a8f98",
    "background": "#b7d3e3",
    "fault": "#000000",
}


# Without this setting, matplotlib would take a dollar sign in a label or a file's name for the start of a formula.
matplotlib.rcParams["text.parse_math"] = False
warnings.filterwarnings("ignore", "Glyph .* missing from font")


def colours(labels: Sequence[str]) -> dict[str, str]:
    """Return a colour for each label. The labels in `COLOURS` always get the same colour."""
    return {label: f"C{index % 10}" for index, label in enumerate(labels)} | COLOURS


def picture_path(path: Path) -> Path:
    """Check that matplotlib can write this kind of file, create the file's folder, and return the path."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise UatrError(f"cannot tell what kind of picture {path} is. End its name in .png, .svg or .pdf.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


class Spectrogram:
    """The spectrogram of one recorder's audio from `start_s` to `end_s`, on a logarithmic frequency axis.

    Each column shows the mean level over its time. Holes in the audio stay blank.
    """

    def __init__(self, pieces: Iterable[Placed], reading: Reading, start_s: float, end_s: float) -> None:
        self._start_s, self._step_s = start_s, max(0.125, (end_s - start_s) / COLUMNS)
        self._power = np.zeros((int((end_s - start_s) / self._step_s) + 1, ROWS))
        self._counts, self._edges_hz = np.zeros(len(self._power)), np.geomspace(LOWEST_HZ, HIGHEST_HZ, ROWS + 1)
        for placed in pieces:
            first_s, last_s = max(start_s, placed.offset_s), min(end_s, placed.end_s)
            if first_s < last_s:
                to_file_s = placed.piece.from_s - placed.offset_s
                # Damage is reported when the file is classified, so here it only leaves a blank.
                with suppress(UatrError), reading.open(placed.piece.path) as audio:
                    self._add(audio.blocks(10, first_s + to_file_s, last_s + to_file_s), audio.sample_rate, first_s)

    def draw(self, axes: Axes, scale: Scale) -> None:
        is_blank = np.broadcast_to(self._counts == 0, (ROWS, len(self._counts)))
        levels = decibels(self._power.T / np.maximum(1, self._counts)) + (scale.full_scale_db or 0)
        low, high = np.percentile(levels[~is_blank], [2, 99.8]) if self._counts.any() else (0, 1)
        times_s = self._start_s + self._step_s * np.arange(len(self._counts) + 1)
        mesh = axes.pcolormesh(
            times_s,
            self._edges_hz,
            np.ma.masked_array(levels, is_blank),
            vmin=max(low, high - 80),
            vmax=high,
            cmap="magma",
            rasterized=True,
        )
        axes.set(yscale="log", ylabel="Hz", xlim=(times_s[0], times_s[-2]))
        axes.yaxis.set_major_formatter("{x:g}")
        unit = "dB re 1 µPa²/Hz" if scale.full_scale_db else "dBFS/Hz"
        axes.figure.colorbar(mesh, cax=axes.inset_axes((1.01, 0, 0.015, 1)), label=unit)

    def _add(self, blocks: Iterable[Samples], rate: int, offset_s: float) -> None:
        frame, hop = rate // 4, rate // 8
        self._edges_hz = np.geomspace(LOWEST_HZ, min(HIGHEST_HZ, rate / 2), ROWS + 1)
        bins = np.round(self._edges_hz * frame / rate).astype(int)
        taper = np.hanning(frame).astype(np.float32)
        taper *= frame * (2 / rate / (taper @ taper)) ** 0.5  # This scales the result to a one-sided density.
        position, left = 0, np.empty(0, np.float32)
        for block in blocks:
            left = np.concatenate((left, np.where(np.isfinite(block), block, 0)))
            if len(left) < frame:
                continue
            frames = np.lib.stride_tricks.sliding_window_view(left - left.mean(), frame)[::hop]
            density = np.abs(np.fft.rfft(frames * taper, norm="forward")[:, : bins[-1] + 1]) ** 2
            middles_s = offset_s - self._start_s + (position + hop * np.arange(1, len(frames) + 1)) / rate
            columns, firsts, sizes = np.unique(
                (middles_s / self._step_s).astype(int).clip(max=len(self._power) - 1), True, return_counts=True
            )
            for column, rows in zip(columns, np.split(density, firsts[1:]), strict=True):
                self._power[column] += np.add.reduceat(rows.sum(axis=0), bins[:-1]) / np.maximum(1, np.diff(bins))
            self._counts[columns] += sizes
            position, left = position + len(frames) * hop, left[len(frames) * hop :]


def label_times(axes: Axes, start: float | None) -> None:
    """Mark an x axis that is in seconds with UTC times. If `start`, the time of second 0, is None, keep seconds."""
    if start is None:
        axes.set(xlabel="seconds")
        return
    first, last = (datetime.fromtimestamp(start + seconds, UTC) for seconds in axes.get_xlim())
    locator = dates.AutoDateLocator(UTC, minticks=3, maxticks=11)  # type: ignore[no-untyped-call]
    to_days_and_back = (lambda s: (start + s) / DAY_S), (lambda days: days * DAY_S - start)
    clock = axes.secondary_xaxis("bottom", functions=to_days_and_back)
    clock.xaxis.set_major_locator(locator)
    clock.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, UTC, show_offset=False))  # type: ignore[no-untyped-call]
    clock.set_xlabel(f"UTC, {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S}")
    axes.set_xticks([])

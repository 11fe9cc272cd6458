"""Pictures of recordings."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from edge_uatr.audio.reader import AudioFile
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Floats
from edge_uatr.core.levels import decibels

COLUMNS, ROWS = 1200, 300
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


# A dollar sign in a label or a file's name is text.
matplotlib.rcParams["text.parse_math"] = False
warnings.filterwarnings("ignore", "Glyph .* missing from font")


def colours(labels: Sequence[str]) -> dict[str, str]:
    return {label: f"C{index % 10}" for index, label in enumerate(labels)} | COLOURS


def picture_path(path: Path) -> Path:
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise UatrError(f"cannot tell what kind of picture {path} is. End its name in .png, .svg or .pdf.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _spectrogram(audio: AudioFile, start_s: float, end_s: float) -> tuple[Floats, Floats, Floats]:
    """The edges in time and frequency, and the levels between them. Long audio is averaged as it is read."""
    rate = audio.sample_rate
    frame, hop, step_s = rate // 4, rate // 8, max(0.125, (end_s - start_s) / COLUMNS)
    edges_hz = np.geomspace(LOWEST_HZ, min(HIGHEST_HZ, rate / 2), ROWS + 1)
    bins = np.round(edges_hz * frame / rate).astype(int)
    taper = np.hanning(frame).astype(np.float32)
    taper *= frame * (2 / rate / (taper @ taper)) ** 0.5  # For a one-sided density.
    power = np.zeros((int((end_s - start_s) / step_s) + 1, ROWS))
    counts, position, left = np.zeros(len(power)), 0, np.empty(0, np.float32)
    for block in audio.blocks(10, start_s, end_s):
        left = np.concatenate((left, np.where(np.isfinite(block), block, 0)))
        if len(left) < frame:
            continue
        frames = np.lib.stride_tricks.sliding_window_view(left - left.mean(), frame)[::hop]
        density = np.abs(np.fft.rfft(frames * taper, norm="forward")[:, : bins[-1] + 1]) ** 2
        middles_s = (position + hop * np.arange(1, len(frames) + 1)) / rate
        columns, firsts, sizes = np.unique(
            (middles_s / step_s).astype(int).clip(max=len(power) - 1), return_index=True, return_counts=True
        )
        for column, rows in zip(columns, np.split(density, firsts[1:]), strict=True):
            power[column] += np.add.reduceat(rows.sum(axis=0), bins[:-1])
        counts[columns] += sizes
        position, left = position + len(frames) * hop, left[len(frames) * hop :]
    filled = np.flatnonzero(counts)
    means = power[filled] / counts[filled, None] / np.maximum(1, np.diff(bins))
    return start_s + step_s * np.append(filled, filled[-1] + 1), edges_hz, decibels(means.T)


def draw_spectrogram(axes: Axes, audio: AudioFile, start_s: float, end_s: float) -> None:
    """On a logarithmic frequency axis."""
    times_s, edges_hz, levels = _spectrogram(audio, start_s, end_s)
    low, high = np.percentile(levels, [2, 99.8])
    mesh = axes.pcolormesh(
        times_s, edges_hz, levels, vmin=max(low, high - 80), vmax=high, cmap="magma", rasterized=True
    )
    axes.set(yscale="log", ylabel="Hz", xlim=(start_s, end_s))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.figure.colorbar(mesh, cax=axes.inset_axes((1.01, 0, 0.015, 1)), label="dBFS/Hz")


def save_spectrogram(source: Path, start_s: float, end_s: float, title: str, out: Path) -> None:
    figure = Figure((10, 4.5), layout="constrained")
    axes = figure.subplots()
    with AudioFile(source) as audio:
        draw_spectrogram(axes, audio, start_s, end_s)
    axes.set(xlabel="seconds into the file")
    axes.set_title(title, fontsize=10)
    figure.savefig(picture_path(out))

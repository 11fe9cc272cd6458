"""The picture that `classify --plot` draws."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from edge_uatr.audio.pictures import colours, draw_spectrogram, picture_path
from edge_uatr.audio.reader import AudioFile
from edge_uatr.common.files import as_text
from edge_uatr.core import messages


class Timeline:
    """A file's spectrogram, with the labels and passages along it."""

    def __init__(self, out: Path, labels: Sequence[str]) -> None:
        self._out, self._colours = picture_path(out), colours(labels)
        self._runs: list[tuple[str, float, float]] = []
        self._passages: list[messages.Passage] = []

    def add(self, result: messages.Window | messages.Passage) -> None:
        if isinstance(result, messages.Passage):
            if result.state == "end":
                self._passages.append(result)
            return
        start_s = self._runs.pop()[1] if self._runs and self._runs[-1][0] == result.label else result.offset_s
        self._runs.append((result.label, start_s, result.offset_s + result.duration_s))

    def save(self, audio: AudioFile) -> None:
        figure = Figure((12, 6), layout="constrained")
        top, windows, passages = figure.subplots(3, sharex=True, height_ratios=[9, 1, 1])
        draw_spectrogram(top, audio, 0, self._runs[-1][2])
        top.set_title(as_text(audio.path.name))
        spans = [(p.label, p.offset_s, p.offset_s + p.duration_s) for p in self._passages]
        for axes, name, bars in ((windows, "windows", self._runs), (passages, "passages", spans)):
            tints = [self._colours[label] for label, _, _ in bars]
            axes.broken_barh(
                [(start_s, end_s - start_s) for _, start_s, end_s in bars], (0, 1), facecolors=tints, linewidth=0
            )
            axes.set(ylim=(0, 1))
            axes.set_yticks([0.5], [name])
        for p in self._passages:
            if p.duration_s > self._runs[-1][2] / 12:
                words = f"{p.label} {p.confidence:.2f}{', several?' if p.several else ''}"
                passages.text(p.offset_s + p.duration_s / 2, 0.5, words, ha="center", va="center", color="white")
        passages.set(xlabel="seconds")
        shown = sorted({label for label, _, _ in self._runs + spans})
        figure.legend(
            handles=[Patch(color=self._colours[label], label=label) for label in shown],
            loc="outside lower center",
            ncols=8,
        )
        figure.savefig(self._out)

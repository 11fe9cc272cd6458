"""Draws a picture of why a model gave its answer for one window."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor

from edge_uatr.audio.pictures import picture_path
from edge_uatr.audio.reader import AudioFile
from edge_uatr.common.errors import UatrError, did_you_mean
from edge_uatr.common.files import as_text
from edge_uatr.core import LogMel
from edge_uatr.core.frontend import front_end
from edge_uatr.core.pipeline import Pipeline
from edge_uatr.core.verdict import Window, likeliest_type, ship_probability
from edge_uatr.model import modelfile
from edge_uatr.model.classifier import Classifier
from edge_uatr.train.nets import weights
from edge_uatr.train.nets.lhknet import LHKNet
from edge_uatr.train.nets.shufflefac import ShuffleFAC

TICKS_HZ = (100, 300, 600, 1000, 2000, 4000, 7000)
BRANCH_NAMES = {7: "macro 7x7", 5: "meso 5x5", 3: "micro 3x3"}


class _ChosenWindow(NamedTuple):
    window: Window
    log_mel: LogMel
    centres_hz: NDArray[np.float64]

    def draw(self, axes: Axes, title: str, heat: Tensor | None = None) -> None:
        """Draw the spectrogram. With `heat`, draw it in grey under that heat map."""
        box = self.window.offset_s, self.window.end_s, 0, len(self.log_mel)
        low, high = np.percentile(self.log_mel, [1, 99.8])
        axes.imshow(
            self.log_mel,
            "magma" if heat is None else "gray",
            aspect="auto",
            vmin=low,
            vmax=high,
            origin="lower",
            extent=box,
        )
        if heat is not None:
            axes.imshow(
                heat,
                "turbo",
                aspect="auto",
                interpolation="bilinear",
                alpha=0.5,
                vmin=0,
                vmax=1,
                origin="lower",
                extent=box,
            )
        axes.set(title=title, xlabel="s")
        self.mark_hz(axes)

    def mark_hz(self, axes: Axes) -> None:
        ticks = [hz for hz in TICKS_HZ if hz < self.centres_hz[-1]]
        axes.set_yticks(np.searchsorted(self.centres_hz, ticks) + 0.5, [f"{hz} Hz" for hz in ticks])
        axes.set_ylim(0, len(self.log_mel))

    def band_places(self, count: int) -> NDArray[np.float64]:
        return np.asarray((np.arange(count) + 0.5) * len(self.log_mel) / count)


def explain(model: str, path: Path, out: Path, at_s: float | None, label: str | None, channel: int) -> str:
    """Draw the window at `at_s`, or else the one in which the label is likeliest. Return the picture's title."""
    classifier, out = Classifier.load(model), picture_path(out)
    if label and label not in classifier.labels:
        raise UatrError(f'the model has no label "{label}". {did_you_mean(label, classifier.labels)}')
    net = weights.load(classifier.model, modelfile.locate(model))
    with AudioFile(path, channel) as audio:
        shown, label = _choose_window(classifier, audio, at_s, label)
    x, target = torch.tensor(shown.log_mel)[None, None], classifier.labels.index(label)

    window = shown.window
    answer = f"{window.label} ({window.confidence:.2f})"
    title = f"{as_text(path.name)} at {window.offset_s:g} s: {answer}. Red speaks for {label}."
    if isinstance(net, LHKNet):
        figure = Figure((14, 8.5), layout="constrained")
        _draw_lhknet(figure, net, x, target, shown)
    else:
        assert isinstance(net, ShuffleFAC)
        figure = Figure((14, 4.8), layout="constrained")
        _draw_shufflefac(figure, net, x, target, shown)
    figure.suptitle(title)
    figure.savefig(out)
    return title


def _choose_window(
    classifier: Classifier, audio: AudioFile, at_s: float | None, label: str | None
) -> tuple[_ChosenWindow, str]:
    """Return the window in which `label` is likeliest, and the label.

    With `at_s`, only the window at that moment is considered. Without a `label`, the one that the considered windows
    favour is taken.
    """
    seen: list[LogMel] = []

    def predict(log_mel: LogMel) -> list[float]:
        seen.append(log_mel)
        return classifier.model.predict(log_mel)

    classifier.check(audio.sample_rate)
    pipeline = Pipeline(classifier.manifest, predict, audio.sample_rate)
    best: dict[str, tuple[Window, LogMel]] = {}
    totals = dict.fromkeys(classifier.labels, 0.0)

    def consider(windows: list[Window]) -> None:
        for window, log_mel in zip((w for w in windows if w.fault in (None, "model")), seen, strict=True):
            if not window.fault and (at_s is None or window.offset_s <= at_s < window.end_s):
                for name, probability in window.probabilities.items():
                    totals[name] += probability
                    if name not in best or probability > best[name][0].probabilities[name]:
                        best[name] = window, log_mel
        seen.clear()

    for block in audio.blocks(end_s=None if at_s is None else at_s + classifier.window_s + 1):
        consider(pipeline.push(block))
    consider(pipeline.finish(fill_short=True))
    if not best:
        raise UatrError(f"{audio.path} has no whole window of usable audio{'' if at_s is None else f' at {at_s:g} s'}.")
    if not label:
        manifest, means = classifier.manifest, {name: total / sum(totals.values()) for name, total in totals.items()}
        is_ship = ship_probability(means, manifest) > 0.5
        label = likeliest_type(means, manifest) if is_ship else str(manifest.background)
    return _ChosenWindow(*best[label], front_end(classifier.manifest.front_end).centres_hz), label


def _grad_cams(logits: Tensor, target: int, maps: list[Tensor]) -> list[Tensor]:
    """Return Grad-CAM `[bands, frames]` for each feature map, all on one scale from 0 to 1.

    Gradients are averaged over time alone, because both networks know where in frequency a feature lies.
    """
    gradients = torch.autograd.grad(logits[0, target] - logits.mean(), maps, retain_graph=True)
    cams = [
        (g.mean(dim=3, keepdim=True) * m.detach()).sum(dim=1)[0].relu() for g, m in zip(gradients, maps, strict=True)
    ]
    return [cam / max(1e-12, *(float(each.max()) for each in cams)) for cam in cams]


def _draw_shufflefac(figure: Figure, net: ShuffleFAC, x: Tensor, target: int, shown: _ChosenWindow) -> None:
    maps = [net.stages[0](x)]
    for stage in net.stages[1:]:
        maps.append(stage(maps[-1]))
    logits = net.head(maps[-1].mean(dim=(2, 3)))
    plain, *stages, encoding = figure.subplots(1, 4, width_ratios=[3, 3, 3, 2])
    shown.draw(plain, "log-Mel input")
    for axes, index in zip(stages, (1, 2), strict=True):
        shown.draw(axes, f"Grad-CAM, stage {index + 1}", *_grad_cams(logits, target, [maps[index]]))
    for number, stage in enumerate(net.stages[:3], 1):
        position = stage.aware.position.detach()
        encoding.plot(position, shown.band_places(len(position)), label=f"stage {number}")
    encoding.set(title="Frequency encoding")
    encoding.legend(loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=3, fontsize=8, columnspacing=1)
    shown.mark_hz(encoding)


def _draw_lhknet(figure: Figure, net: LHKNet, x: Tensor, target: int, shown: _ChosenWindow) -> None:
    trace, (top, bottom) = net.trace(x), figure.subfigures(2, squeeze=False)[:, 0]
    names = [BRANCH_NAMES[branch.kernel] for branch in net.branches]
    plain, *branches = top.subplots(1, 1 + len(names))
    shown.draw(plain, "log-Mel input")
    cams = _grad_cams(net.head(trace.embedding), target, [attended.features for attended in trace.branches])
    for axes, name, cam in zip(branches, names, cams, strict=True):
        shown.draw(axes, f"Grad-CAM, {name}", cam)

    selection, frequency, time = bottom.subplots(1, 3, width_ratios=[2, 1, 1])
    selection.set(title="ASKF weights", xlabel="channel")
    frequency.set(title="Frequency attention")
    time.set(title="Time attention", xlabel="s", yscale="log")
    time.yaxis.set_major_formatter("{x:g}")
    time.yaxis.set_minor_formatter("")
    shown.mark_hz(frequency)
    if trace.selection is not None:
        shares = trace.selection[0].detach()
        bottom.colorbar(
            selection.imshow(shares, "coolwarm", aspect="auto", interpolation="nearest", vmin=0, vmax=2 / 3)
        )
        selection.set_yticks(
            range(len(names)), [f"{name}\nmean {row.mean():.2f}" for name, row in zip(names, shares, strict=True)]
        )
    for name, (_, over_time, over_frequency) in zip(names, trace.branches, strict=True):
        if over_time is not None and over_frequency is not None:
            frequency.plot(over_frequency.detach().flatten(), shown.band_places(over_frequency.numel()))
            steps = (np.arange(over_time.numel()) + 0.5) / over_time.numel()
            time.plot(shown.window.offset_s + shown.window.duration_s * steps, over_time.detach().flatten(), label=name)
            time.legend()
    for axes in (selection, frequency, time):
        axes.set_visible(axes.has_data())

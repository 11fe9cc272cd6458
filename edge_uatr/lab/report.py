"""One self-contained HTML page for one evaluation, or for several side by side."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from edge_uatr.classifier import Classifier
from edge_uatr.core.frontend import front_end
from edge_uatr.core.quality import inspect
from edge_uatr.lab.conditions import excerpt
from edge_uatr.lab.dataset import Recording
from edge_uatr.lab.evaluate import Evaluation
from edge_uatr.lab.metrics import Metrics
from edge_uatr.lab.plots import colours
from edge_uatr.lab.tables import Table, tables, text
from edge_uatr.lab.timing import Stopwatch
from edge_uatr.stream import CPU_POWER_W, energy_uwh

MOST_POINTS = 1000
STYLE = """
    body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 1150px; padding: 0 1em; color: #17222b; }
    table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
    th, td { border-bottom: 1px solid #dde3e8; padding: 3px 18px 3px 0; text-align: left; white-space: nowrap; }
    h2 { margin-top: 2em; } h3 { font-size: 1em; margin-bottom: 0.3em; } img { max-width: 100%; }
    .tables { display: flex; flex-wrap: wrap; gap: 0 3em; } .table { max-width: 100%; overflow-x: auto; }
    .caveat { background: #fdebe9; border-radius: 6px; color: #8c1d18; padding: 0.6em 1em; }
"""


class Entry(NamedTuple):
    classifier: Classifier
    recordings: Sequence[Recording]
    evaluation: Evaluation


def report(entries: Sequence[Entry], data: str) -> str:
    title = escape(f"Evaluation on {data}")
    parts = [f'<p class="caveat">{escape(e.evaluation.caveat)}</p>' for e in entries if e.evaluation.caveat]
    parts += [
        _table(comparison(entries)),
        "<p>Latency is the median for a window of 48 kHz audio through the whole pipeline, on one thread of the "
        f"machine that made this page. Energy is the estimate 0.9 x {CPU_POWER_W:g} W x latency.</p>",
    ]
    if any(entry.evaluation.conditions for entry in entries):
        parts.append(_image(_conditions(entries), "Scores under changed conditions"))
    for entry in entries:
        parts += [
            f"<h2>{escape(entry.evaluation.model)}</h2>",
            _image(_portrait(entry), "Confusion, calibration and t-SNE"),
            f'<div class="tables">{"".join(map(_table, tables(entry.evaluation)))}</div>',
        ]
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>'
    return "\n".join(
        ['<!doctype html><html lang="en">', head, f"<style>{STYLE}</style>", f"<h1>{title}</h1>", *parts, "</html>"]
    )


def comparison(entries: Sequence[Entry]) -> Table:
    rows = []
    for classifier, _, evaluation in entries:
        made, latency_ms = classifier.manifest.provenance, Stopwatch(classifier).warm().median_ms
        scores = (evaluation.per_window.accuracy, evaluation.per_window.macro_f1, evaluation.per_recording.accuracy)
        sizes = made.parameters and f"{made.parameters:,}", made.macs and f"{made.macs / 1e6:.2f} M"
        costs = (
            f"{classifier.model.size_bytes / 1000:.0f} kB",
            f"{latency_ms:.2f} ms",
            f"{energy_uwh(latency_ms):.2f} µWh",
        )
        rows.append([evaluation.model, *map(text, (*scores, *sizes)), *costs])
    header = [
        "model",
        "window accuracy",
        "macro F1",
        "recording accuracy",
        "parameters",
        "MACs",
        "file",
        "latency",
        "energy",
    ]
    return Table("Side by side", header, rows)


def _table(table: Table) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell.replace('`', ''))}</{tag}>" for cell in cells) + "</tr>"

    body = line("th", table.header) * any(table.header) + "".join(line("td", row) for row in table.rows)
    return f'<div class="table"><h3>{escape(table.title)}</h3><table>{body}</table></div>'


def _image(figure: Figure, description: str) -> str:
    figure.savefig(png := io.BytesIO(), format="png", dpi=110)
    return f'<p><img alt="{description}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"></p>'


def _conditions(entries: Sequence[Entry]) -> Figure:
    figure = Figure((12, 4.6), layout="constrained")
    names = list(entries[0].evaluation.conditions)
    for axes, key in zip(
        figure.subplots(1, 3, sharey=True), ("type_right", "vessels_heard", "false_alarms"), strict=True
    ):
        for index, (_, _, evaluation) in enumerate(entries):
            style = {"color": f"C{index}", "marker": "o", "markevery": [1], "linewidth": 1}
            axes.plot([], [], color=f"C{index}", marker="o", label=evaluation.model)
            for row, scores in enumerate(evaluation.conditions.values()):
                if scores and (score := scores.recordings.get(key)):
                    shares = score.interval[0], score.count / score.recordings, score.interval[1]
                    axes.plot(100 * np.array(shares), [row + 0.6 * ((index + 0.5) / len(entries) - 0.5)] * 3, **style)
        axes.set(title=key.replace("_", " "), xlim=(-3, 103), ylim=(len(names) - 0.5, -0.5), xlabel="% of recordings")
        axes.set_yticks(range(len(names)), names)
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _portrait(entry: Entry) -> Figure:
    figure = Figure((13, 4.4), layout="constrained")
    confusion, reliability, embedding = figure.subplots(1, 3)
    _draw_confusion(confusion, entry.evaluation.per_window)
    reliability.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    if calibration := entry.evaluation.calibration:
        confidence, right, mass = np.array(calibration.bins).T
        reliability.scatter(confidence, right, 15 + 500 * mass)
    reliability.set(title="Calibration (area: share of windows)", xlabel="confidence", ylabel="share right")
    _draw_embedding(embedding, entry)
    return figure


def _draw_confusion(axes: Axes, metrics: Metrics) -> None:
    axes.set(title="Confusion (% of windows)", xlabel="answer", ylabel="true")
    if not metrics.confusion:
        return
    counts = np.array([list(row.values()) for row in metrics.confusion.values()])
    shares = 100 * counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    axes.set_xticks(range(counts.shape[1]), next(iter(metrics.confusion.values())), rotation=30, ha="right")
    axes.set_yticks(range(len(counts)), metrics.confusion)
    for (row, column), share in np.ndenumerate(shares):
        axes.text(column, row, f"{share:.0f}", ha="center", va="center", color="white" if share > 55 else "black")


def _draw_embedding(axes: Axes, entry: Entry) -> None:
    axes.set(title="t-SNE of the embeddings", xticks=[], yticks=[])
    points = list(_embeddings(entry))
    if len(points) < 5:
        return
    labels, vectors = map(np.array, zip(*points, strict=True))
    places = TSNE(perplexity=min(30, len(points) / 4), init="random", max_iter=500, random_state=0).fit_transform(
        vectors
    )
    tints = colours(names := sorted(set(labels)))
    for name in names:
        axes.scatter(places[labels == name, 0], places[labels == name, 1], 10, tints[name], label=name)
    axes.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))


def _embeddings(entry: Entry) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """A few windows of each recording. A wrapped model shows only its logits."""
    network, settings = entry.classifier.model.network, entry.classifier.manifest.front_end
    output = "embedding" if "embedding" in network.outputs else network.outputs[0]
    recordings = entry.recordings[:: -(-len(entry.recordings) // MOST_POINTS)]
    for recording in recordings:
        samples = excerpt(recording, settings.sample_rate)
        count = min(max(1, len(samples) // settings.window_samples), 20, MOST_POINTS // len(recordings))
        for window in np.resize(samples, (count, settings.window_samples)):
            if not inspect(window)[0]:
                yield recording.label, network.run(front_end(settings)(window), output)

"""The charts in the HTML report of an evaluation."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from edge_uatr.audio.pictures import colours
from edge_uatr.core.frontend import front_end
from edge_uatr.core.quality import inspect
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.evaluate import Evaluation
from edge_uatr.evaluation.metrics import Metrics
from edge_uatr.evaluation.scenes.sounds import excerpt
from edge_uatr.model.classifier import Classifier

MOST_POINTS = 1000
"""The t-SNE chart shows at most this many windows."""


class Evaluated(NamedTuple):
    """A model, the recordings that it was scored on, and the result."""

    classifier: Classifier
    recordings: Sequence[Recording]
    evaluation: Evaluation


def _panel(height: float) -> tuple[Figure, Axes]:
    """Return a new figure with one chart. Each chart is a separate picture, so that a phone can stack them."""
    figure = Figure((4.2, height), layout="constrained")
    return figure, figure.subplots()


def conditions(entries: Sequence[Evaluated]) -> Iterator[Figure]:
    """Yield one chart for each of three scores, which shows every model under every changed condition."""
    names = list(entries[0].evaluation.conditions)
    for key in ("type_right", "vessels_heard", "false_alarms"):
        figure, axes = _panel(4.8)
        for index, (_, _, evaluation) in enumerate(entries):
            style: dict[str, Any] = {"color": f"C{index}", "marker": "o", "markevery": [1], "linewidth": 1}
            axes.plot([], [], color=f"C{index}", marker="o", label=evaluation.model)
            for row, scores in enumerate(evaluation.conditions.values()):
                if scores and (score := scores.recordings.get(key)):
                    shares = score.interval[0], score.count / score.recordings, score.interval[1]
                    axes.plot(100 * np.array(shares), [row + 0.6 * ((index + 0.5) / len(entries) - 0.5)] * 3, **style)
        axes.set(title=key.replace("_", " "), xlim=(-3, 103), ylim=(len(names) - 0.5, -0.5), xlabel="% of recordings")
        axes.set_yticks(range(len(names)), names)
        axes.grid(alpha=0.3)
        figure.legend(loc="outside lower center", fontsize=9)
        yield figure


def model_charts(entry: Evaluated) -> tuple[Figure, ...]:
    """Return one model's confusion matrix, its calibration chart and a t-SNE chart of its embeddings."""
    figures, (confusion, reliability, embedding) = zip(*(_panel(3.9) for _ in range(3)), strict=True)
    _draw_confusion(confusion, entry.evaluation.per_window)
    reliability.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    if calibration := entry.evaluation.calibration:
        confidence, right, mass = np.array(calibration.bins).T
        reliability.scatter(confidence, right, 15 + 500 * mass)
    reliability.set(title="Calibration (area: share of windows)", xlabel="confidence", ylabel="share right")
    _draw_embedding(embedding, entry)
    return figures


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


def _draw_embedding(axes: Axes, entry: Evaluated) -> None:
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
    axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)


def _embeddings(entry: Evaluated) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield the true label and the embedding of a few windows of each recording.

    A network without an `embedding` output, such as a wrapped one, gives its logits instead.
    """
    network, settings = entry.classifier.model.network, entry.classifier.manifest.front_end
    output = "embedding" if "embedding" in network.outputs else network.outputs[0]
    recordings = entry.recordings[:: -(-len(entry.recordings) // MOST_POINTS)]
    for recording in recordings:
        samples = excerpt(recording, settings.sample_rate)
        count = min(max(1, len(samples) // settings.window_samples), 20, MOST_POINTS // len(recordings))
        for window in np.resize(samples, (count, settings.window_samples)):
            if not inspect(window)[0]:
                yield recording.label, network.run(front_end(settings)(window), output)

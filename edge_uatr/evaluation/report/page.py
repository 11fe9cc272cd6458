"""One self-contained HTML page for one evaluation, or for several side by side."""

import base64
import io
from collections.abc import Sequence

import jinja2
from matplotlib.figure import Figure

from edge_uatr.common.defaults import CPU_POWER_W
from edge_uatr.core.messages.builder import energy_uwh
from edge_uatr.evaluation.report import charts, ranking
from edge_uatr.evaluation.report.charts import Evaluated
from edge_uatr.evaluation.report.tables import Table, tables, text
from edge_uatr.model.timing import Stopwatch

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)


def report(entries: Sequence[Evaluated], data: str) -> str:
    """Return the page's HTML. `data` is the name of the data set, for the title."""
    has_conditions = any(entry.evaluation.conditions for entry in entries)
    return _templates.get_template("page.html").render(
        data=data,
        comparison=_comparison(entries),
        own_scores=ranking.own_scores(entries),
        verdict=len(entries) > 1 and ranking.verdict(entries),
        cpu_power_w=CPU_POWER_W,
        conditions=list(map(_png, charts.conditions(entries))) if has_conditions else [],
        models=[(e.evaluation, list(map(_png, charts.model_charts(e))), list(tables(e.evaluation))) for e in entries],
    )


def _comparison(entries: Sequence[Evaluated]) -> Table:
    """Return a table with each model's accuracy, size, and latency and energy as measured on this machine."""
    rows = []
    for classifier, _, evaluation in entries:
        made, latency_ms = classifier.manifest.provenance, Stopwatch(classifier).warm().median_ms
        scores = (evaluation.per_window.accuracy, evaluation.per_window.macro_f1, evaluation.per_recording.accuracy)
        sizes = made.parameters and f"{made.parameters:,}", made.macs and f"{made.macs / 1e6:.2f} M"
        costs = (
            f"{classifier.model.size_bytes / 1000:.0f} kB",
            f"{classifier.window_s:g} s",
            f"{latency_ms:.2f} ms",
            f"{energy_uwh(latency_ms):.2f} µWh",
            f"{energy_uwh(latency_ms) * 3.6 / classifier.window_s:.2f} mWh",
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
        "window",
        "latency",
        "energy",
        "for an hour",
    ]
    return Table("Side by side", header, rows)


def _png(figure: Figure) -> str:
    """Return the figure as a PNG in a data URL."""
    figure.savefig(png := io.BytesIO(), format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"

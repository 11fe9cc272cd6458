"""One self-contained HTML page for one evaluation, or for several side by side."""

import base64
import io
from collections.abc import Sequence
from html import escape

from matplotlib.figure import Figure

from edge_uatr.defaults import CPU_POWER_W
from edge_uatr.lab import charts
from edge_uatr.lab.charts import Entry
from edge_uatr.lab.tables import Table, tables, text
from edge_uatr.lab.timing import Stopwatch
from edge_uatr.stream import energy_uwh

STYLE = """
    body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 1150px; padding: 0 1em; color: #17222b; }
    table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
    th, td { border-bottom: 1px solid #dde3e8; padding: 3px 18px 3px 0; text-align: left; white-space: nowrap; }
    h2 { margin-top: 2em; } h3 { font-size: 1em; margin-bottom: 0.3em; } img { max-width: 100%; }
    .tables { display: flex; flex-wrap: wrap; gap: 0 3em; } .table { max-width: 100%; overflow-x: auto; }
    .caveat { background: #fdebe9; border-radius: 6px; color: #8c1d18; padding: 0.6em 1em; }
"""


def report(entries: Sequence[Entry], data: str) -> str:
    title = escape(f"Evaluation on {data}")
    parts = [f'<p class="caveat">{escape(e.evaluation.caveat)}</p>' for e in entries if e.evaluation.caveat]
    parts += [
        _table(_comparison(entries)),
        "<p>Latency is the median for a window of 48 kHz audio through the whole pipeline, on one thread of the "
        f"machine that made this page. Energy is the estimate 0.9 x {CPU_POWER_W:g} W x latency.</p>",
    ]
    if any(entry.evaluation.conditions for entry in entries):
        parts.append(_image(charts.conditions(entries), "Scores under changed conditions"))
    for entry in entries:
        parts += [
            f"<h2>{escape(entry.evaluation.model)}</h2>",
            _image(charts.portrait(entry), "Confusion, calibration and t-SNE"),
            f'<div class="tables">{"".join(map(_table, tables(entry.evaluation)))}</div>',
        ]
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>'
    return "\n".join(
        ['<!doctype html><html lang="en">', head, f"<style>{STYLE}</style>", f"<h1>{title}</h1>", *parts, "</html>"]
    )


def _comparison(entries: Sequence[Entry]) -> Table:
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

"""Evaluations as tables of text, for the terminal and for the report alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edge_uatr.core.manifest import Score
from edge_uatr.evaluation.evaluate import Evaluation
from edge_uatr.evaluation.scenes.scoring import PassageScores, SceneScores

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "type_accuracy": "Likeliest type right",
    "said_vessel": "Typed ship called `vessel`",
    "said_wrong_type": "Typed ship given a wrong type",
    "misses": "Ships missed",
    "false_alarms": "False alarms",
}
"""This maps each field of `Metrics` that is shown to the title of its row."""


class Table(NamedTuple):
    """Cells of text, ready to be laid out as Markdown or HTML."""

    title: str
    header: list[str]
    rows: list[list[str]]


def text(value: object) -> str:
    """Return a value as a table's cell, with a dash for None and for a score over no recordings."""
    return "-" if value is None or (isinstance(value, Score) and not value.recordings) else str(value)


def tables(evaluation: Evaluation) -> Iterator[Table]:
    levels = evaluation.per_window, evaluation.per_recording

    figures = {name: [getattr(level, key) for level in levels] for key, name in METRIC_TITLES.items()}
    figures |= {f"F1 {label}": [level.f1.get(label) for level in levels] for label in levels[1].f1}
    rows = [
        [name, text(window), text(whole), text(whole and whole.recordings)] for name, (window, whole) in figures.items()
    ]
    if evaluation.calibration:
        rows.append(["Calibration error", f"{100 * evaluation.calibration.expected_error:.1f} %", "-", "-"])
    title = f"{evaluation.recordings} recordings, {evaluation.minutes:g} minutes, with 95 % bootstrap intervals"
    yield Table(title, ["", "per window", "per recording", "recordings"], rows)

    if scores := evaluation.scores:
        rows = [[name.replace("_", " "), str(score)] for name, score in scores.items()]
        yield Table("Recordings: the likeliest type, and the type that a node would name", ["", ""], rows)
    if confusion := levels[1].confusion:
        answers = list(dict.fromkeys(name for level in levels for each in level.confusion.values() for name in each))
        yield Table(
            "Confusion: recordings (windows)",
            ["true \\ answer", *answers],
            [
                [truth, *(f"{counts.get(a, 0)} ({levels[0].confusion[truth].get(a, 0)})" for a in answers)]
                for truth, counts in confusion.items()
            ],
        )
    if evaluation.conditions:
        keys = "type_right", "type_named", "type_named_wrongly", "vessels_heard", "false_alarms"
        yield Table(
            "Recordings under changed conditions, with 95 % Wilson intervals",
            ["", *(key.replace("_", " ") for key in keys)],
            [
                [name, *(text(scores.recordings.get(key)) if scores else "refused" for key in keys)]
                for name, scores in evaluation.conditions.items()
            ],
        )
    if evaluation.passages:
        yield _passages(evaluation.passages)


def _passages(scenes: SceneScores) -> Table:
    def column(scores: PassageScores) -> dict[str, object]:
        return {
            "Clear ships with exactly one passage": scores.exactly_one,
            **{f"- {site}": score for site, score in scores.by_site.items()},
            "Recorded small boats with exactly one passage": scores.recorded_boats,
            "Made-up small boats with exactly one passage": scores.made_up_boats,
            "Missed, split, merged": f"{scores.missed}, {scores.split}, {scores.merged}",
            "False passages, after the first half hour": (
                None if scores.false_in_24_hours is None else scores.false_passages
            ),
            "- in 24 hours": scores.false_in_24_hours,
            "`start` within 30 s of a rise of 6 dB": scores.started_promptly,
            "- median delay in seconds": scores.median_start_delay_s,
            "Likeliest type right": scores.type_right,
            "Named type right": scores.named_right,
        }

    columns = [column(scores) for scores in (scenes.ours, scenes.model_alone, scenes.energy_alone)]
    return Table(
        f"Passages, in {scenes.hours:g} simulated hours",
        ["", "ours", "the model alone", "an energy detector"],
        [[name, *(text(each[name]) for each in columns)] for name in columns[0]],
    )


def markdown(table: Table) -> str:
    lines: Sequence[Sequence[str]] = table.header, *table.rows
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    header, *rows = ("| " + " | ".join(map(str.ljust, line, widths, strict=True)) + " |" for line in lines)
    return "\n".join([table.title, "", header, "|" + "|".join("-" * (width + 2) for width in widths) + "|", *rows])

"""Saying which of several models is better, or why the data cannot tell."""

from collections.abc import Mapping, Sequence

from edge_uatr.evaluation.report.charts import Evaluated
from edge_uatr.evaluation.report.tables import Table, text

FEWER_IS_BETTER = {"false_alarms", "type_named_wrongly", "untyped_given_a_type"}
"""These scores count mistakes, so the model with the lower count wins."""

Interval = tuple[float, float]


def own_scores(entries: Sequence[Evaluated]) -> Table | None:
    """Return a table of the scores that are saved in each model's file, or None if no file has any."""
    scores = [entry.classifier.manifest.scores for entry in entries]
    names = list(dict.fromkeys(name for own in scores for name in own))
    header = ["model", *(name.replace("_", " ") for name in names)]
    rows = [[e.evaluation.model, *(text(e.classifier.manifest.scores.get(name)) for name in names)] for e in entries]
    return Table("Each model on recordings that were left out of its own training", header, rows) if names else None


def verdict(entries: Sequence[Evaluated]) -> str:
    """Say in words which model is better. A model wins only if its 95 % interval lies clear of every other's."""
    if not any(entry.evaluation.trained_on for entry in entries):
        accuracies = {entry.evaluation.model: entry.evaluation.per_recording.accuracy for entry in entries}
        if best := _clear_best({model: each.interval if each else (0, 1) for model, each in accuracies.items()}):
            return f"{best} is better on this data: the interval of its recording accuracy lies above the rest."
        return "This data cannot tell which model is better: the intervals of their recording accuracies overlap."
    wins = []
    for name in entries[0].classifier.manifest.scores:
        scores = {entry.evaluation.model: entry.classifier.manifest.scores.get(name) for entry in entries}
        intervals = {model: score.interval if score else (0, 1) for model, score in scores.items()}
        if name in FEWER_IS_BETTER:
            intervals = {model: (1 - high, 1 - low) for model, (low, high) in intervals.items()}
        if best := _clear_best(intervals):
            wins.append(f'{best} is better at "{name.replace("_", " ")}"')
    own = ", and ".join(wins) or "no model is clearly better either"
    return (
        "This data cannot tell which model is better, because a model was trained on it. "
        f"By their left-out scores, {own}."
    )


def _clear_best(intervals: Mapping[str, Interval]) -> str | None:
    """Return the model whose interval lies wholly above all of the others, or None if there is no such model."""
    best = max(intervals, key=lambda model: intervals[model][0])
    others = [high for model, (_, high) in intervals.items() if model != best]
    return best if others and intervals[best][0] > max(others) else None

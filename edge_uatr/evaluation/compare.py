"""Telling the user, in plain words, whether a fine-tuned model is better than the model that it started from."""

from collections.abc import Sequence

from scipy.stats import binomtest

from edge_uatr.core.manifest import VESSEL
from edge_uatr.data.answers import Answers, is_ship, listen
from edge_uatr.evaluation.scores import TrainingSet, score
from edge_uatr.model.classifier import Classifier
from edge_uatr.model.modelfile import Model

SIGNIFICANCE_LEVEL = 0.05
"""A model is called better or worse only if a one-sided sign test over the vessels gives a p-value under this."""


def compare(parent: Model, new: Sequence[Answers]) -> str:
    """Run the parent on the same recordings as the new model, and return a few lines that compare the two.

    `new` holds the new model's answers for recordings that it was not trained on.
    """
    if not new:
        return f"No recording was left out, so it is not known whether the new model is better than {parent.id}."
    classifier = Classifier(parent)
    old = [listen(classifier, heard.recording) for heard in new]
    before, after = [is_right(heard) for heard in old], [is_right(heard) for heard in new]
    # Recordings of one vessel are not independent, so the test counts vessels.
    changes: dict[str, int] = {}
    for heard, was, now in zip(new, before, after, strict=True):
        vessel = heard.recording.identity
        changes[vessel] = changes.get(vessel, 0) + int(now) - int(was)
    gained = sum(change > 0 for change in changes.values())
    lost = sum(change < 0 for change in changes.values())

    if gained == lost:
        verdict = "The new model is no better than the old. Keep the old one."
    elif binomtest(max(gained, lost), gained + lost, alternative="greater").pvalue < SIGNIFICANCE_LEVEL:
        verdict = "The new model is better." if gained > lost else "The new model is worse. Keep the old one."
    else:
        leaning = "better" if gained > lost else "worse"
        verdict = f"The new model looks {leaning}, but on too few vessels to be sure. Collect more recordings."
    lines = [
        "Right on the same left-out recordings:",
        f"  old, {parent.id:<28} {score(before)}",
        f"  new {'':<29} {score(after)}",
        f"Of {len(changes)} vessels and stretches of sea, the new model gained on {gained} and lost on {lost}.",
    ]
    learned = TrainingSet(parent.manifest)
    if seen := sum(heard.recording in learned for heard in old):
        lines.append(f"The old model was trained on {seen} of these recordings, which flatters both.")
    return "\n".join([*lines, verdict])


def is_right(heard: Answers) -> bool:
    """Whether the best guess is the recording's label. For a ship of unknown type, any ship label is right."""
    return is_ship(heard.label) if heard.recording.label == VESSEL else heard.best_guess == heard.recording.label

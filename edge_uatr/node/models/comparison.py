"""Comparing a candidate model with the model in service, on the node's own audio."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.manifest import BACKGROUND, FAULT
from edge_uatr.model.classifier import Classifier
from edge_uatr.model.modelfile import Model
from edge_uatr.node.sound.trial_audio import RATE


class Comparison(NamedTuple):
    """How a candidate model's answers differ from those of the model in service."""

    answers: Counter[tuple[str, str]]
    """How many pieces of audio got each pair of labels: the label of the model in service, and the candidate's."""
    passages: int
    """The number of clear passages in which the model in service hears a ship."""
    passages_heard: int
    """The number of those passages in which the candidate hears a ship too."""
    objection: str | None
    """Why the candidate would lose ships, or None. The text reads on from the candidate's id."""

    def in_words(self) -> str:
        if not (count := self.answers.total()):
            return "There was no recent audio that it could be tried on."
        changes = {f"{old} to {new}": n for (old, new), n in self.answers.most_common() if old != new}
        listed = ", ".join(f"{change}: {n}" for change, n in list(changes.items())[:5])
        words = f"Its answer differs on {sum(changes.values())} of {count} recent sounds{listed and f' ({listed})'}."
        return words + (f" It hears {self.passages_heard} of {self.passages} clear passages." if self.passages else "")

    def raise_objection(self, candidate: Model) -> None:
        """Raise `UatrError` if the candidate would lose ships."""
        if self.objection:
            raise UatrError(f"{candidate.id} {self.objection} {self.in_words()} To take it anyway, give --force.")


def compare(present: Model, candidate: Model, passages: Sequence[Samples], moments: Sequence[Samples]) -> Comparison:
    """Run both models on the audio of recent clear `passages`, and of `moments` with any sound.

    `present` is the model in service. Only the passages count towards an objection.
    """
    pairs = [(_label(present, samples), _label(candidate, samples)) for samples in (*passages, *moments)]
    heard = [
        new not in (BACKGROUND, FAULT)
        for old, new in pairs[: len(passages)]
        if new and old not in (BACKGROUND, FAULT, None)
    ]
    objection = None
    if candidate.manifest.background is None and present.manifest.background is not None:
        objection = "cannot make passages: it has no label for a sea without ships."
    elif passages and candidate.manifest.min_sample_rate > RATE:
        objection = f"cannot be tried on this site's ships, which are kept at {RATE} Hz."
    elif 2 * sum(heard) < len(heard):
        objection = "would miss most of this site's ships."
    return Comparison(Counter((old, new) for old, new in pairs if old and new), len(heard), sum(heard), objection)


def _label(model: Model, samples: Samples) -> str | None:
    """Return the commonest label that the model gives to the audio, or None if the model cannot take the audio.

    If at least half of the windows are of a ship, only those windows count.
    """
    if model.manifest.min_sample_rate > RATE:
        return None
    windows = Classifier(model).pipeline(RATE).whole(samples)
    ships = [window for window in windows if window.is_ship]
    labels = Counter(window.label for window in (ships if 2 * len(ships) >= len(windows) else windows))
    return max(labels, key=labels.__getitem__, default=None)

"""The scores that a model file carries, counted by recording."""

from collections.abc import Sequence

from scipy.stats import binomtest

from edge_uatr.core.manifest import BACKGROUND, FAULT, VESSEL, Manifest, Score
from edge_uatr.data.answers import Answers, is_ship
from edge_uatr.data.dataset import Recording


class TrainingSet:
    """The recordings that a model was trained on. `recording in ...` is true if its audio or its vessel was used."""

    def __init__(self, manifest: Manifest) -> None:
        entries = [entry for entry in manifest.provenance.split if entry.part == "train"]
        self._fingerprints = {entry.fingerprint for entry in entries}
        self._vessels = {entry.vessel for entry in entries if entry.vessel}

    def __contains__(self, recording: Recording) -> bool:
        return recording.fingerprint in self._fingerprints or recording.vessel in self._vessels


def score(outcomes: Sequence[bool]) -> Score:
    """Count the true outcomes, of which there is one for each recording, and add the 95 % Wilson interval."""
    if not outcomes:
        return Score(0, 0, (0.0, 1.0))
    count = sum(map(int, outcomes))
    low, high = binomtest(count, len(outcomes)).proportion_ci(method="wilson")
    return Score(count, len(outcomes), (round(float(low), 3), round(float(high), 3)))


def headline_scores(heard: Sequence[Answers]) -> dict[str, Score]:
    """Return the scores that a model file carries, by name. A score that no recording applies to is left out."""
    ships = [h for h in heard if is_ship(h.recording.label)]
    typed = [h for h in ships if h.recording.label != VESSEL]
    outcomes = {
        "type_right": [h.likeliest_type == h.recording.label for h in typed],
        "type_named": [h.label not in (VESSEL, BACKGROUND, FAULT) for h in typed],
        "untyped_given_a_type": [
            h.label not in (VESSEL, BACKGROUND, FAULT) for h in ships if h.recording.label == VESSEL
        ],
        "type_named_wrongly": [is_ship(h.label) and h.label not in (VESSEL, h.recording.label) for h in typed],
        "vessels_heard": [is_ship(h.label) for h in ships],
        "false_alarms": [is_ship(h.label) for h in heard if not is_ship(h.recording.label)],
    }
    return {name: score(values) for name, values in outcomes.items() if values}

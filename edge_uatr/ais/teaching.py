"""Choosing the training label for a piece of audio, from what AIS shows and what the model heard.

`edge-uatr label` follows this one policy, both for a recorder's files and for the clips in a fleet's history.
"""

from enum import Enum, auto
from typing import NamedTuple

from edge_uatr.core.manifest import BACKGROUND

ANOTHER_SHIP = "the near AIS ship does not fit the passage that was heard"


class Sound(Enum):
    """What the model heard in the audio and, for a passage, how the passage matched AIS."""

    NO_SHIP = auto()
    SHIP_OUTSIDE_A_PASSAGE = auto()
    PASSAGE_OF_THE_NEAR_SHIP = auto()
    """The passage fits the ship that AIS shows nearest."""
    PASSAGE_IN_DOUBT = auto()
    """The passage fits only some other ship, or its match is `unknown`, or its message never reached the shore."""
    PASSAGE_WITHOUT_AIS = auto()


class Lesson(NamedTuple):
    """A training label, or the reason why the audio cannot be used for training.

    If both are None, the sound is unexplained, and a person may label it.
    """

    label: str | None = None
    why_not: str | None = None


UNEXPLAINED_SOUND = Lesson()


def lesson(by_ais: Lesson, sound: Sound) -> Lesson:
    """Return the label to train with, given the label that AIS alone gives (`by_ais`) and what the model heard.

    Audio that sounded like a ship is never labelled as background.
    """
    if sound is Sound.PASSAGE_WITHOUT_AIS or (by_ais.label == BACKGROUND and sound is not Sound.NO_SHIP):
        return UNEXPLAINED_SOUND
    if by_ais.label and sound is Sound.PASSAGE_IN_DOUBT:
        return Lesson(why_not=ANOTHER_SHIP)
    return by_ais

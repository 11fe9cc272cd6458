"""The settings under `passages` in a node's config."""

from typing import Annotated

from msgspec import Meta, Struct

from edge_uatr.core.passages.steps import STEP_S


class PassageRules(Struct, frozen=True, forbid_unknown_fields=True):
    """How sure the model must be for a passage to start and to go on, and how long to wait."""

    average_s: Annotated[
        float, Meta(ge=1, le=600, description="The probability of a ship is averaged over this many seconds.")
    ] = 18.0
    open_above: Annotated[
        float,
        Meta(
            gt=0.5,
            le=1,
            description="A rise in level starts a passage when the new sound's probability of a ship averages this.",
        ),
    ] = 0.75
    close_below: Annotated[
        float,
        Meta(
            gt=0,
            le=1,
            description="A ship counts as no longer heard once the averaged probability of a ship is below this.",
        ),
    ] = 0.4
    close_after_s: Annotated[
        float, Meta(ge=0, le=3600, description="A passage ends this long after its ship was last heard.")
    ] = 45.0
    report_every_s: Annotated[
        float, Meta(ge=10, le=86_400, description="A ship that stays is reported again this often.")
    ] = 1800.0

    @property
    def average_steps(self) -> int:
        return max(1, round(self.average_s / STEP_S))

    def __post_init__(self) -> None:
        if self.close_below > self.open_above:
            raise ValueError("close_below must be no higher than open_above")

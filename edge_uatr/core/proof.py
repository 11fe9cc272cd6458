"""The one rule that says when a ship type is proven at a site. Teaching and the scorecard both use it."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple

from edge_uatr.core.manifest import BACKGROUND, FAULT, VESSEL

WANTED_SHARE = 0.8
"""A type is proven only if at least this share of the vessels that were given the type really are of that type."""
POOR_SHARE = 0.6
"""A type is proven only if a model that is right just this often would be unlikely to have done as well by luck."""
SIGNIFICANCE = 0.05
"""A result counts as unlikely if a one-sided binomial test gives it this probability or less."""
HOPED_SHARE = 0.9
"""The estimate of how many more vessels a type needs assumes that this share of them will be named correctly."""

Standing = Literal["too few to tell", "proven", "wrong"]


class Naming(NamedTuple):
    """The label that a model gave to one clip or passage of a vessel that it was not trained on."""

    vessel: Hashable
    true_type: str
    label: str


class Tally(NamedTuple):
    """How many distinct vessels were given one type, and how many of them were of that type."""

    right: int = 0
    given: int = 0

    @property
    def standing(self) -> Standing:
        right, given = self
        if right >= WANTED_SHARE * given and _chance_of_at_least(right, given, POOR_SHARE) <= SIGNIFICANCE:
            return "proven"
        if _chance_of_at_least(given - right, given, 1 - WANTED_SHARE) <= SIGNIFICANCE:
            return "wrong"
        return "too few to tell"

    @property
    def more_needed(self) -> int:
        """About how many more vessels must be given the type before it can be proven."""
        return next(
            more
            for more in itertools.count()
            if Tally(self.right + math.ceil(HOPED_SHARE * more), self.given + more).standing == "proven"
        )

    def in_words(self) -> str:
        counted = f"{self.right} of the {self.given} vessels that were given it were right"
        if self.standing != "too few to tell":
            return f"{self.standing}: {counted}"
        needed = f"It needs about {self.more_needed} more"
        return f"{self.standing}: {counted if self.given else 'no vessel was given it'}. {needed}"


def tallies(namings: Iterable[Naming]) -> dict[str, Tally]:
    """Return the tally of each type that was named. A vessel counts once, for the type that it was given most often."""
    votes: dict[Hashable, Counter[tuple[str, bool]]] = defaultdict(Counter)
    for vessel, true_type, label in namings:
        if label not in (VESSEL, BACKGROUND, FAULT):
            votes[vessel][label, label == true_type] += 1
    found: dict[str, Tally] = {}
    for counts in votes.values():
        # A tie goes against the model.
        _, is_wrong, label = max((count, not is_right, label) for (label, is_right), count in counts.items())
        right, given = found.get(label, Tally())
        found[label] = Tally(right if is_wrong else right + 1, given + 1)
    return dict(sorted(found.items()))


def _chance_of_at_least(count: int, trials: int, share: float) -> float:
    """Return the upper tail of the binomial distribution.

    Each term is worked out in logarithms, because it would overflow with thousands of trials.
    """
    log_ways = (
        (k, math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1))
        for k in range(count, trials + 1)
    )
    return sum(math.exp(ways + k * math.log(share) + (trials - k) * math.log(1 - share)) for k, ways in log_ways)

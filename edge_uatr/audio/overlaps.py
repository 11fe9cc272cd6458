"""Sorting out a recorder's files whose times overlap, so that each second of its audio counts once.

The audio decides. A file that repeats another is passed over, as far as it repeats it. Where only the stamps overlap,
the recorder's clock has jittered or been set back.
"""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from edge_uatr.audio.survey import Piece, Reading
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples

FOLLOWS_WITHIN_S = 0.999
"""Names give whole seconds, so a smaller gap or overlap between two files cannot be told from none."""
JITTER_S = 5.0
LONGEST_STEP_S = 3700.0
"""A clock may have been set back by this much, as it is when summer time ends."""
COMPARED_S = 0.25
SAME_BELOW, ROUNDING_POWER = 1e-3, 1e-9
"""Two excerpts are the same if they differ by less than this share of their power, or than rounding to 16 bits."""

log = logging.getLogger(__name__)


@dataclass
class Chain:
    """Pieces of one recorder that follow each other in time."""

    number: int
    first: Piece
    last: Piece

    def continues(self, earlier: Chain) -> bool:
        """Whether this chain looks like the rest of an earlier one, after the clock was set back."""
        starts_inside = start_of(earlier.first) < start_of(self.first) >= end_of(earlier.last) - LONGEST_STEP_S
        return starts_inside and end_of(self.last) > end_of(earlier.last)


def start_of(piece: Piece) -> float:
    """An undated piece has only its place in its file."""
    return piece.from_s if piece.start is None else piece.start


def end_of(piece: Piece) -> float:
    return start_of(piece) + (piece.duration_s or 0)


class Untangler:
    """Takes one recorder's pieces after another's, each in order of time, and puts every piece into a chain."""

    def __init__(self, reading: Reading) -> None:
        self.chains: list[Chain] = []
        self._reading, self._own = reading, list[Chain]()
        self._notes: dict[str, list[str]] = defaultdict(list)

    def next_recorder(self) -> None:
        self._own = []

    def is_a_copy(self, piece: Piece, of: Piece) -> bool:
        """For two pieces with the same start and length, which may be in any folder and of any name."""
        if is_same := piece.sample_rate == of.sample_rate and self._repeats_from_s(of, piece, 0) is not None:
            self._note_copy(piece, of)
        return is_same

    def place(self, piece: Piece) -> tuple[Chain, Piece] | None:
        """The piece's chain, and the part of the piece that is new. It is None if the piece only repeats another."""
        for chain in self._own:
            overlaps = start_of(piece) < end_of(chain.last) - FOLLOWS_WITHIN_S
            if overlaps and (from_s := self._repeats_from_s(chain.last, piece, JITTER_S)) is not None:
                return self._without_repeat(chain, piece, (chain.last.duration_s or 0) - from_s)
        holes = {index: start_of(piece) - end_of(chain.last) for index, chain in enumerate(self._own)}
        if fitting := [index for index, hole_s in holes.items() if hole_s >= -JITTER_S]:
            chain = self._own[nearest := min(fitting, key=lambda index: abs(holes[index]))]
            if holes[nearest] < -FOLLOWS_WITHIN_S:
                self._notes["Joined files whose stamps overlap a little, but whose audio does not"] += [piece.file]
            chain.last = piece
            return chain, piece
        if self._own:
            log.warning(
                "%s and %s overlap by %.0f s, with different audio. Was a clock set back, or are there two recorders?",
                *(self._own[-1].last.file, piece.file, -holes[len(self._own) - 1]),
            )
        self.chains.append(chain := Chain(len(self.chains), piece, piece))
        self._own = [*self._own[-7:], chain]
        return chain, piece

    def report(self) -> None:
        for what, examples in self._notes.items():
            log.info("%s: %d, such as %s.", what, len(examples), examples[0])

    def _without_repeat(self, chain: Chain, piece: Piece, repeated_s: float) -> tuple[Chain, Piece] | None:
        if (left_s := (piece.duration_s or 0) - repeated_s) < COMPARED_S:
            self._note_copy(piece, chain.last)
            return None
        self._notes["Counted once the audio with which files repeat the end of the file before"] += [piece.file]
        chain.last = replace(piece, from_s=piece.from_s + repeated_s, duration_s=left_s, start=end_of(chain.last))
        return chain, chain.last

    def _note_copy(self, piece: Piece, of: Piece) -> None:
        self._notes["Passed over files that hold the same audio as others"] += [f"{piece.file} (as {of.file})"]

    def _repeats_from_s(self, earlier: Piece, later: Piece, slack_s: float) -> float | None:
        """Where in the earlier piece the later one's beginning is found, within `slack_s` of what their times say."""
        if not (earlier.seeks_exactly and later.seeks_exactly):
            return None
        rate, expected_s = later.sample_rate, start_of(later) - start_of(earlier)
        first_s = max(0, round((expected_s - slack_s) * rate) / rate)
        try:
            wanted = self._excerpt(later, 0, COMPARED_S)
            searched = self._excerpt(earlier, first_s, expected_s + slack_s + COMPARED_S)
        except UatrError:
            return None
        if len(searched) < len(wanted) or len(wanted) < 2:
            return None
        if not wanted.var():
            # Dead audio is all alike, so only the same times in one recorder show that it is repeated.
            return 0 if slack_s and not (expected_s or searched.var()) else None
        errors = _squared_errors(searched.astype(float), wanted.astype(float))
        best = int(errors.argmin())
        is_same = errors[best] < min(SAME_BELOW * wanted.var() + ROUNDING_POWER, wanted.var() / 4)
        return first_s + best / rate if is_same else None

    def _excerpt(self, piece: Piece, from_s: float, to_s: float) -> Samples:
        with self._reading.open(piece.path) as audio:
            blocks = audio.blocks(3, piece.from_s + from_s, piece.from_s + min(to_s, piece.duration_s or 0))
            return np.asarray(np.nan_to_num(np.concatenate([np.empty(0, np.float32), *blocks])))


def _squared_errors(searched: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The mean squared difference between `wanted` and each stretch of `searched` of that length."""
    size, count = 1 << math.ceil(math.log2(len(searched))), len(searched) - len(wanted) + 1
    products = np.fft.irfft(np.fft.rfft(searched, size) * np.fft.rfft(wanted, size).conj(), size)[:count]
    energies = np.r_[0, np.cumsum(searched**2)]
    return np.asarray((energies[len(wanted) :] - energies[:count] - 2 * products + wanted @ wanted) / len(wanted))

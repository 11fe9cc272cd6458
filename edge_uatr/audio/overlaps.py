"""Sorting out a recorder's files whose times overlap, so that each second of its audio counts once.

The overlapping audio is compared. Where a file repeats another file's audio, the repeated part is skipped. Where only
the time stamps overlap, the recorder's clock has jittered or been set back.

A piece is a part of one file that has no hole.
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
"""File names give whole seconds, so a gap or overlap between two files that is under this time counts as none."""
JITTER_S = 5.0
"""A file's time stamp may be off by this much. Files whose stamps overlap by no more are still joined."""
LONGEST_SETBACK_S = 3700.0
"""A clock may have been set back by this much, as it is when summer time ends."""
COMPARED_S = 0.25
"""This much audio from the start of a piece is searched for in the piece that it may repeat."""
SAME_BELOW, ROUNDING_POWER = 1e-3, 1e-9
"""Two excerpts count as the same if the power of their difference is under a limit.

The limit is the share `SAME_BELOW` of the audio's power, plus `ROUNDING_POWER` to allow for rounding to 16 bits.
"""

log = logging.getLogger(__name__)


@dataclass
class Chain:
    """Pieces of one recorder that follow each other in time."""

    number: int
    first: Piece
    last: Piece

    def continues(self, earlier: Chain) -> bool:
        """Whether this chain looks like the rest of an earlier one, after the clock was set back."""
        starts_inside = start_of(earlier.first) < start_of(self.first) >= end_of(earlier.last) - LONGEST_SETBACK_S
        return starts_inside and end_of(self.last) > end_of(earlier.last)


def start_of(piece: Piece) -> float:
    """Return a piece's start in seconds since 1970 or, for an undated piece, its offset in its file."""
    return piece.from_s if piece.start is None else piece.start


def end_of(piece: Piece) -> float:
    return start_of(piece) + (piece.duration_s or 0)


class Untangler:
    """Puts every piece into a chain, and leaves out audio that repeats an earlier piece.

    Call `next_recorder` before each recorder's pieces, and give those pieces to `place` in order of time.
    """

    def __init__(self, reading: Reading) -> None:
        self.chains: list[Chain] = []
        self._reading, self._recorder_chains = reading, list[Chain]()
        self._notes: dict[str, list[str]] = defaultdict(list)

    def next_recorder(self) -> None:
        self._recorder_chains = []

    def is_a_copy(self, piece: Piece, of: Piece) -> bool:
        """Whether `piece` holds the same audio as `of`. The two must have the same start and length."""
        if is_same := piece.sample_rate == of.sample_rate and self._repeats_from_s(of, piece, 0) is not None:
            self._note_copy(piece, of)
        return is_same

    def place(self, piece: Piece) -> tuple[Chain, Piece] | None:
        """Return the piece's chain and the part of the piece that is new, or None if all of it is a repeat."""
        for chain in self._recorder_chains:
            overlaps = start_of(piece) < end_of(chain.last) - FOLLOWS_WITHIN_S
            if overlaps and (from_s := self._repeats_from_s(chain.last, piece, JITTER_S)) is not None:
                return self._without_repeat(chain, piece, (chain.last.duration_s or 0) - from_s)
        holes = {index: start_of(piece) - end_of(chain.last) for index, chain in enumerate(self._recorder_chains)}
        if fitting := [index for index, hole_s in holes.items() if hole_s >= -JITTER_S]:
            chain = self._recorder_chains[nearest := min(fitting, key=lambda index: abs(holes[index]))]
            if holes[nearest] < -FOLLOWS_WITHIN_S:
                self._notes["Joined files whose stamps overlap a little, but whose audio does not"] += [piece.file]
            chain.last = piece
            return chain, piece
        if self._recorder_chains:
            log.warning(
                "%s and %s overlap by %.0f s, with different audio. Was a clock set back, or are there two recorders?",
                *(self._recorder_chains[-1].last.file, piece.file, -holes[len(self._recorder_chains) - 1]),
            )
        self.chains.append(chain := Chain(len(self.chains), piece, piece))
        self._recorder_chains = [*self._recorder_chains[-7:], chain]
        return chain, piece

    def report(self) -> None:
        """Log one line for each kind of overlap that was dealt with, with a count and an example."""
        for what, examples in self._notes.items():
            log.info("%s: %d, such as %s.", what, len(examples), examples[0])

    def _without_repeat(self, chain: Chain, piece: Piece, repeated_s: float) -> tuple[Chain, Piece] | None:
        if (left_s := (piece.duration_s or 0) - repeated_s) < COMPARED_S:
            self._note_copy(piece, chain.last)
            return None
        self._notes["Counted once the repeated audio in files that begin with the end of the file before"] += [
            piece.file
        ]
        chain.last = replace(piece, from_s=piece.from_s + repeated_s, duration_s=left_s, start=end_of(chain.last))
        return chain, chain.last

    def _note_copy(self, piece: Piece, of: Piece) -> None:
        self._notes["Passed over files that hold the same audio as others"] += [f"{piece.file} (as {of.file})"]

    def _repeats_from_s(self, earlier: Piece, later: Piece, slack_s: float) -> float | None:
        """Return the offset in the earlier piece at which the later piece's first audio is found, or None.

        The search covers `slack_s` on each side of the offset that the pieces' times predict.
        """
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
            # All constant (dead) audio looks alike, and counts as a repeat only if two pieces of one recorder start at
            # the same time. `is_a_copy`, which also compares across recorders, gives no slack and so never counts it.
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
    """Return the mean squared difference between `wanted` and each equally long stretch of `searched`."""
    size, count = 1 << math.ceil(math.log2(len(searched))), len(searched) - len(wanted) + 1
    products = np.fft.irfft(np.fft.rfft(searched, size) * np.fft.rfft(wanted, size).conj(), size)[:count]
    energies = np.r_[0, np.cumsum(searched**2)]
    return np.asarray((energies[len(wanted) :] - energies[:count] - 2 * products + wanted @ wanted) / len(wanted))

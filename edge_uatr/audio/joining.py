"""Putting a folder of files back together into what each recorder heard."""

import itertools
import logging
import os
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from edge_uatr.audio.survey import Piece, Reading, Surveyed
from edge_uatr.common import parallel
from edge_uatr.common.files import as_text

FOLLOWS_WITHIN_S = 0.999
"""Names give whole seconds, so a smaller gap or overlap between two files cannot be told from none."""
SURVEYED_AT_ONCE = 200

log = logging.getLogger(__name__)


class Placed(NamedTuple):
    """A piece in its stream: the audio of one recorder, in order of time."""

    piece: Piece
    stream: int
    recorder: str
    """A name for people."""
    offset_s: float
    """From the start of the stream, holes included."""
    follows_on: bool
    """It continues the piece before it without a hole."""

    @property
    def end_s(self) -> float:
        return self.offset_s + (self.piece.duration_s or 0)


class Collection:
    """The user's files, surveyed on all cores. They wait in a temporary database, so any number takes little memory."""

    def __init__(self, paths: Iterable[Path], reading: Reading, jobs: int | None = None) -> None:
        self.reading = reading
        self.failures = 0
        """How many files could not be read, or not to their end. Each has been named in the log."""
        self.duration_s = 0.0
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE pieces (first_seen, start, recorder, piece)")
        first_seen: dict[str, int] = {}
        for number, (recorder, pieces, warnings, error) in enumerate(_surveyed(paths, reading, jobs)):
            for warning in warnings:
                log.warning("%s", warning)
            if error:
                self.fail(error)
            rank = first_seen.setdefault(recorder, number) if recorder else number
            self.duration_s += sum(piece.duration_s or 0 for piece in pieces)
            self._db.executemany(
                "INSERT INTO pieces VALUES (?, ?, ?, ?)", [(rank, p.start, recorder, pickle.dumps(p)) for p in pieces]
            )

    def fail(self, problem: str) -> None:
        log.error("%s", problem)
        self.failures += 1

    def keep(self, why_not: Callable[[Piece], str | None]) -> None:
        """Drop the pieces for which there is a reason, and name each such file once."""
        dropped, named = [], None
        for rowid, content in self._db.execute("SELECT rowid, piece FROM pieces"):
            if problem := why_not(piece := pickle.loads(content)):
                dropped.append((rowid,))
                if piece.file != named:
                    self.fail(problem)
                named = piece.file
        self._db.executemany("DELETE FROM pieces WHERE rowid = ?", dropped)

    def __iter__(self) -> Iterator[Placed]:
        """Recorder by recorder, in the order in which they were first met."""
        before: Placed | None = None
        before_rank, stream = None, -1
        rows = self._db.execute("SELECT first_seen, recorder, piece FROM pieces ORDER BY first_seen, start, rowid")
        for rank, recorder, content in rows:
            piece: Piece = pickle.loads(content)
            hole_s = _hole_s(before.piece, piece) if before and rank == before_rank else None
            # Files that overlap in time cannot be one recorder's, whatever their names.
            if before is None or hole_s is None or hole_s < -FOLLOWS_WITHIN_S:
                stream += 1
                before = Placed(
                    piece, stream, recorder.partition("\n")[0] if recorder else as_text(piece.file), 0, False
                )
            else:
                joins = piece.file != before.piece.file and piece.seeks_exactly and before.piece.seeks_exactly
                follows_on = joins and hole_s < FOLLOWS_WITHIN_S
                offset_s = before.end_s if follows_on else before.end_s + max(0, hole_s)
                before = Placed(piece, stream, before.recorder, offset_s, follows_on)
            before_rank = rank
            yield before


def _hole_s(before: Piece, piece: Piece) -> float:
    if before.start is None or piece.start is None:
        return piece.from_s - before.from_s - (before.duration_s or 0)
    return piece.start - before.start - (before.duration_s or 0)


def _surveyed(paths: Iterable[Path], reading: Reading, jobs: int | None) -> Iterator[Surveyed]:
    names = map(os.fspath, paths)
    batches = iter(lambda: list(itertools.islice(names, SURVEYED_AT_ONCE)), [])
    first = next(batches, [])
    for batch in parallel.mapped(
        lambda batch: [reading.survey(Path(name)) for name in batch],
        itertools.chain([first], batches),
        jobs if len(first) == SURVEYED_AT_ONCE else 1,
    ):
        yield from batch

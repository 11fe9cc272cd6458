"""Joining a folder's files into one stream of audio for each recorder.

A piece is a part of one file that has no hole. A chain is a series of pieces that follow each other in time.
"""

import itertools
import logging
import os
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from edge_uatr.audio import channels
from edge_uatr.audio.overlaps import FOLLOWS_WITHIN_S, Untangler, end_of, start_of
from edge_uatr.audio.survey import Piece, Reading, Surveyed
from edge_uatr.common import parallel
from edge_uatr.common.files import as_text

SURVEYED_AT_ONCE = 200
"""A worker reads the headers of this many files in one task. For fewer files, no worker is started."""
MOST_COMPARED = 4
"""A piece is compared with at most this many others of the same start and length, to see whether it is a copy.

Many recorders may start their files together, and comparing each with every other would be slow.
"""

log = logging.getLogger(__name__)


class Placed(NamedTuple):
    """A piece and its position in a stream. A stream is the audio of one recorder, in order of time."""

    piece: Piece
    stream: int
    """Streams are numbered from 0."""
    recorder: str
    """This is the recorder's name as the user sees it."""
    offset_s: float
    """The piece begins this long after the start of the stream, holes included."""
    follows_on: bool
    """True if the piece continues the one before it without a hole."""

    @property
    def end_s(self) -> float:
        return self.offset_s + (self.piece.duration_s or 0)


class Collection:
    """The user's audio files, sorted into streams. Iterating gives each piece as a `Placed`.

    The headers are read on all cores. The pieces are kept in a temporary database, so that any number of files takes
    little memory.
    """

    def __init__(self, paths: Iterable[Path], reading: Reading, jobs: int | None = None) -> None:
        self.reading = reading
        self.failures = 0
        """This many files could not be read, or not to their end. The log has named each one."""
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE pieces (first_seen, start, duration_s, recorder, chain, piece)")
        first_seen: dict[str, int] = {}
        louder: dict[int, str] = {}
        for number, (recorder, pieces, warnings, error) in enumerate(_surveyed(paths, reading, jobs)):
            for warning in warnings:
                log.warning("%s", warning)
            if error:
                self.fail(error)
            if pieces and pieces[0].louder_channel:
                louder.setdefault(pieces[0].louder_channel, pieces[0].file)
            rank = first_seen.setdefault(recorder, number) if recorder else number
            rows = [(rank, p.start, p.duration_s, recorder, pickle.dumps(p)) for p in pieces]
            self._db.executemany("INSERT INTO pieces VALUES (?, ?, ?, ?, NULL, ?)", rows)
        for channel, file in louder.items():
            log.warning("%s", channels.in_words(file, channel))
        self._untangler = Untangler(reading)
        self._drop_copies()
        self._make_chains()
        self._untangler.report()

    @property
    def duration_s(self) -> float:
        return float(self._db.execute("SELECT total(duration_s) FROM pieces").fetchone()[0])

    def fail(self, problem: str) -> None:
        """Log a problem with a file, and count the problem in `failures`."""
        log.error("%s", problem)
        self.failures += 1

    def keep(self, why_not: Callable[[Piece], str | None]) -> None:
        """Drop each piece for which `why_not` returns a reason, and report the reason as a failure once per file."""
        named = None

        def is_unwanted(piece: Piece) -> bool:
            nonlocal named
            if (problem := why_not(piece)) and piece.file != named:
                self.fail(problem)
                named = piece.file
            return bool(problem)

        self.drop(is_unwanted)

    def drop(self, is_unwanted: Callable[[Piece], bool]) -> None:
        """Drop each piece for which `is_unwanted` is true, without reporting it."""
        rows = self._db.execute("SELECT rowid, piece FROM pieces")
        dropped = [(rowid,) for rowid, content in rows if is_unwanted(pickle.loads(content))]
        self._db.executemany("DELETE FROM pieces WHERE rowid = ?", dropped)

    def say_which_are_undated(self) -> None:
        query = """
            SELECT piece, count(DISTINCT first_seen), min(rowid) FROM pieces WHERE start ISNULL AND duration_s NOTNULL
        """
        content, count, _ = self._db.execute(query).fetchone()
        if count:
            others = f", and {count - 1} more have none" if count > 1 else ""
            log.info("%s has no time in its name or header%s. See --time-pattern.", pickle.loads(content).file, others)

    def __iter__(self) -> Iterator[Placed]:
        """Yield the pieces one recorder at a time, with the recorders in the order in which they were first seen."""
        before: Placed | None = None
        before_rank, before_chain, chains = None, 0, self._untangler.chains
        query = "SELECT first_seen, chain, recorder, piece FROM pieces ORDER BY first_seen, chain, start, rowid"
        for rank, chain, recorder, content in self._db.execute(query):
            piece: Piece = pickle.loads(content)
            if (
                before
                and rank == before_rank
                and (chain == before_chain or chains[chain].continues(chains[before_chain]))
            ):
                hole_s = start_of(piece) - end_of(before.piece)
                joins = piece.file != before.piece.file and piece.seeks_exactly and before.piece.seeks_exactly
                follows_on = joins and hole_s < FOLLOWS_WITHIN_S
                offset_s = before.end_s if follows_on else before.end_s + max(0, hole_s)
                before = Placed(piece, before.stream, before.recorder, offset_s, follows_on)
            else:
                name = recorder.partition("\n")[0] if recorder else as_text(piece.file)
                before = Placed(piece, before.stream + 1 if before else 0, name, 0, False)
            before_rank, before_chain = rank, chain
            yield before

    def _drop_copies(self) -> None:
        """Drop each piece that is a copy of another, and keep the one whose file has the shortest name.

        Pieces of different recorders are compared too, because a copy may lie in another folder.
        """
        query = """
            SELECT group_concat(rowid) FROM pieces WHERE start NOTNULL GROUP BY start, duration_s HAVING count(*) > 1
        """
        for (rowids,) in self._db.execute(query).fetchall():
            rows = self._db.execute(f"SELECT rowid, piece FROM pieces WHERE rowid IN ({rowids})").fetchall()
            pieces, kept = {rowid: pickle.loads(content) for rowid, content in rows}, list[Piece]()
            for rowid in sorted(pieces, key=lambda rowid: (len(pieces[rowid].path.name), rowid)):
                if any(self._untangler.is_a_copy(pieces[rowid], other) for other in kept[-MOST_COMPARED:]):
                    self._db.execute("DELETE FROM pieces WHERE rowid = ?", (rowid,))
                else:
                    kept.append(pieces[rowid])

    def _make_chains(self) -> None:
        """Rebuild the table of pieces with each piece's chain, and without the audio that repeats an earlier piece."""
        self._db.executescript("ALTER TABLE pieces RENAME TO found; CREATE TABLE pieces AS SELECT * FROM found LIMIT 0")
        rows = self._db.execute("SELECT first_seen, recorder, piece FROM found ORDER BY first_seen, start, rowid")
        for rank, own in itertools.groupby(rows, lambda row: row[0]):
            self._untangler.next_recorder()
            for _, recorder, content in own:
                if placed := self._untangler.place(pickle.loads(content)):
                    chain, piece = placed
                    row = rank, piece.start, piece.duration_s, recorder, chain.number, pickle.dumps(piece)
                    self._db.execute("INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?)", row)


def _surveyed(paths: Iterable[Path], reading: Reading, jobs: int | None) -> Iterator[Surveyed]:
    """Yield what the header of each file says, in the order of `paths`."""
    names = map(os.fspath, paths)
    batches = iter(lambda: list(itertools.islice(names, SURVEYED_AT_ONCE)), [])
    first = next(batches, [])
    for batch in parallel.mapped(
        lambda batch: [reading.survey(Path(name)) for name in batch],
        itertools.chain([first], batches),
        jobs if len(first) == SURVEYED_AT_ONCE else 1,
    ):
        yield from batch

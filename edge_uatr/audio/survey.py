"""Looking at each file's header: which recorder made it, when, and how much it holds."""

import re
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from edge_uatr.audio import channels
from edge_uatr.audio.bursts import bursts_of
from edge_uatr.audio.clip_tag import ClipTag, clip_tag
from edge_uatr.audio.reader import STDIN, AudioFile, Raw
from edge_uatr.audio.start_time import Dating, UnclearTimeError
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import as_text

DATED_FOLDER = r"(?<!\d)(?:19|20)\d\d(?:[-_./]?[01]\d(?:[-_./]?[0-3]\d(?:[-_/T]?[0-2]\d)?)?)?(?!\d)|(?<=/)\d{6}(?=/)"
MARK_OF_A_COPY = r"(?i)^copy of |( - | )copy( \(?\d+\)?)?$| ?\(\d+\)$"
"""File managers and browsers add these to a name that is taken."""


class Piece(Struct, frozen=True, array_like=True):
    """A stretch of one file with no hole in it. For most files, that is all of it."""

    file: str
    from_s: float
    duration_s: float | None
    """None for a pipe."""
    start: float | None
    """In seconds since 1970, if the file is dated."""
    sample_rate: int
    seeks_exactly: bool
    tag: ClipTag | None = None
    is_burst: bool = False
    """Its file has other pieces too."""
    louder_channel: int | None = None
    """Another channel of the file, if that is far louder than the one that is read."""

    @property
    def path(self) -> Path:
        return Path(self.file)


class Surveyed(NamedTuple):
    """What one file turned out to be. With an `error` it may still have `pieces`, from before the damage."""

    recorder: str | None
    """The same for the files of one recorder. None for a file that stands alone."""
    pieces: list[Piece]
    warnings: list[str]
    error: str | None = None


class Reading(NamedTuple):
    """How to read and date the user's files."""

    dating: Dating
    channel: int = 1
    raw: Raw | None = None

    def open(self, path: Path) -> AudioFile:
        return AudioFile(path, self.channel, self.raw)

    def survey(self, path: Path) -> Surveyed:
        """A pipe is left unopened, because it can be read only once."""
        if path == STDIN or (not path.is_file() and path.exists()):
            return Surveyed(None, [Piece(str(path), 0, None, None, 0, False)], [])
        try:
            with self.open(path) as audio:
                return self._survey(audio)
        except UatrError as error:
            return Surveyed(None, [], [], str(error))

    def _survey(self, audio: AudioFile) -> Surveyed:
        warnings, start, tag = [audio.warning] if audio.warning else [], None, clip_tag(audio)
        try:
            start = self.dating.start_of(audio)
            if self.dating.pattern and not start:
                warnings.append(f"{audio.path} does not fit the time pattern.")
        except UnclearTimeError as error:
            warnings.append(f"{error} Until then it has no time.")
        duration_s, error_text = (audio.duration_s or 0, None) if audio.has_its_stated_length() else self._read(audio)
        bursts = bursts_of(audio, duration_s)
        louder_channel = channels.far_louder_in(audio.path, self.channel) if audio.channels > 1 else None
        pieces = [
            Piece(
                str(audio.path),
                burst.from_s,
                burst.to_s - burst.from_s,
                start.timestamp() + burst.delay_s if start else None,
                audio.sample_rate,
                audio.seeks_exactly,
                tag,
                len(bursts) > 1,
                louder_channel,
            )
            for burst in bursts
        ]
        # A node's clips were chosen for being loud, so they say nothing of the quiet between them.
        recorder = self._recorder(audio) if start and not tag else None
        return Surveyed(recorder, pieces if duration_s or not error_text else [], warnings, error_text)

    def _read(self, audio: AudioFile) -> tuple[float, str | None]:
        """How much the file really holds, and why that is not all, if it is damaged."""
        count, problem = 0, None
        try:
            with self.open(audio.path) as again:
                for block in again.blocks(1):
                    count += len(block)
        except UatrError as error:
            problem = str(error)
        return count / audio.sample_rate, problem

    def _recorder(self, audio: AudioFile) -> str:
        """The file's path without what changes from one file to the next, and what its header says of the hardware."""
        whole_stem = re.sub(MARK_OF_A_COPY, "", audio.path.stem)
        stem = self.dating.without_stamps(whole_stem)
        serial = re.search(r"by AudioMoth (\w+)", audio.comment)
        if stem == whole_stem:
            # It is dated by its header, and numbered.
            stem = "" if serial else re.sub(r"\d+(?=\D*$)", "", stem)
        folder = re.sub(DATED_FOLDER, "", f"/{audio.path.parent}/")[1:]
        name = re.sub("/+", "/", f"{folder}{stem.strip('._- ')}").removeprefix("./").rstrip("/") or "."
        guano_serial = re.search(rb"^Serial:(.*)", audio.layout.chunks.get(b"guan", b"") if audio.layout else b"", re.M)
        hardware = audio.sample_rate, audio.channels, serial and serial[1], guano_serial and guano_serial[1]
        return f"{as_text(name)}\n{hardware}"

"""Reading each file's header to learn which recorder made the file, when, and how much audio the file holds."""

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
"""This matches a date in a folder's path. The date is removed, so that daily folders count as one recorder."""
MARK_OF_A_COPY = r"(?i)^copy of |( - | )copy( \(?\d+\)?)?$| ?\(\d+\)$"
"""This matches what file managers and browsers add to a name that is already taken, such as ` (1)`."""


class Piece(Struct, frozen=True, array_like=True):
    """A stretch of one file with no hole in it. Most files are a single piece."""

    file: str
    from_s: float
    """The piece begins at this offset in its file."""
    duration_s: float | None
    """The duration is None for a pipe, whose length is not known in advance."""
    start: float | None
    """The piece begins at this time in seconds since 1970. The time is None if the file is undated."""
    sample_rate: int
    seeks_exactly: bool
    """True if reading can start at any exact sample, as in a WAV or FLAC file, but not in an MP3 or a pipe."""
    tag: ClipTag | None = None
    is_burst: bool = False
    """True if the piece is one of several in its file."""
    louder_channel: int | None = None
    """This is the number of another channel of the file, if one is far louder than the channel that is read."""

    @property
    def path(self) -> Path:
        return Path(self.file)


class Surveyed(NamedTuple):
    """The result of surveying one file. A file with an `error` may still have `pieces`, from before the damage."""

    recorder: str | None
    """All the files of one recorder share this key. The key is None for a file that is joined to no others."""
    pieces: list[Piece]
    warnings: list[str]
    error: str | None = None


class Reading(NamedTuple):
    """The options for reading and dating the user's files."""

    dating: Dating
    channel: int = 1
    raw: Raw | None = None

    def open(self, path: Path) -> AudioFile:
        return AudioFile(path, self.channel, self.raw)

    def survey(self, path: Path) -> Surveyed:
        """Find a file's recorder and pieces. A pipe is left unopened, because it can be read only once."""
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
            warnings.append(f"{error} Without that option the file has no time.")
        duration_s, error_text = (
            (audio.duration_s or 0, None) if audio.has_its_stated_length() else self._measure_duration(audio)
        )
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
        # A node's clips are not joined into a stream. They were chosen for being loud, so they say nothing of the quiet
        # between them.
        recorder = self._recorder_key(audio) if start and not tag else None
        return Surveyed(recorder, pieces if duration_s or not error_text else [], warnings, error_text)

    def _measure_duration(self, audio: AudioFile) -> tuple[float, str | None]:
        """Read the whole file. Return the seconds of audio that could be read, and the error if it is damaged."""
        count, problem = 0, None
        try:
            with self.open(audio.path) as again:
                for block in again.blocks(1):
                    count += len(block)
        except UatrError as error:
            problem = str(error)
        return count / audio.sample_rate, problem

    def _recorder_key(self, audio: AudioFile) -> str:
        """Return a key of two lines that is the same for all of one recorder's files.

        The first line is the file's path without the parts that change from file to file. The second is what the header
        says of the hardware.
        """
        whole_stem = re.sub(MARK_OF_A_COPY, "", audio.path.stem)
        stem = self.dating.without_stamps(whole_stem)
        serial = re.search(r"by AudioMoth (\w+)", audio.comment)
        if stem == whole_stem:
            # The name has no stamp, so the time came from the header. What changes from file to file is then a running
            # number, or the whole name for an AudioMoth.
            stem = "" if serial else re.sub(r"\d+(?=\D*$)", "", stem)
        folder = re.sub(DATED_FOLDER, "", f"/{audio.path.parent}/")[1:]
        name = re.sub("/+", "/", f"{folder}{stem.strip('._- ')}").removeprefix("./").rstrip("/") or "."
        guano_serial = re.search(rb"^Serial:(.*)", audio.layout.chunks.get(b"guan", b"") if audio.layout else b"", re.M)
        hardware = audio.sample_rate, audio.channels, serial and serial[1], guano_serial and guano_serial[1]
        return f"{as_text(name)}\n{hardware}"

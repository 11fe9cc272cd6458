"""Reading the parts of a WAV or AIFF header that libsndfile does not give: where the samples start, and some chunks."""

import os
import re
import struct
from typing import NamedTuple

MOST_CHUNKS = 1000
"""The search stops after this many chunks, so that a damaged header cannot make it slow."""
KEPT_CHUNKS = (b"bext", b"guan", b"harp")
"""The Broadcast WAV, GUANO and HARP chunks are kept, because they say when the audio was recorded."""
LARGEST_CHUNK = 4_000_000
"""At most this many bytes of a chunk are read, whatever size the chunk declares."""


class Layout(NamedTuple):
    """Where a file's samples lie, in bytes, according to its header."""

    data_offset: int
    data_size: int
    """This is the size that the header declares, which may be wrong."""
    big_endian: bool
    chunks: dict[bytes, bytes]
    """This holds the content of each chunk in `KEPT_CHUNKS` that the file has, by the chunk's name."""


def layout(fd: int) -> Layout | None:
    """Return the layout of an open WAV, RF64 or AIFF file. Return None for another format, or if no data is found."""
    magic = os.pread(fd, 12, 0)
    if magic[:4] + magic[8:] not in (b"RIFFWAVE", b"RF64WAVE", b"FORMAIFF"):
        return None
    big_endian, offset, chunks, found = magic.startswith(b"FORM"), 12, dict[bytes, bytes](), None
    for _ in range(MOST_CHUNKS):
        if len(header := os.pread(fd, 8, offset)) < 8:
            break
        name, size = struct.unpack(">4sI" if big_endian else "<4sI", header)
        offset += 8
        if name in KEPT_CHUNKS:
            chunks[name] = os.pread(fd, min(size, LARGEST_CHUNK), offset)
        if name in (b"data", b"SSND") and not found:
            preamble = 8 if name == b"SSND" else 0
            found = Layout(offset + preamble, size - preamble, big_endian, chunks)
        offset += size + size % 2
    return found


def holds_samples(fd: int, offset: int, big_endian: bool) -> bool:
    """Whether the bytes from `offset` on are audio: not another chunk, a tag, or room that was never filled."""
    rest, head = os.fstat(fd).st_size - offset, os.pread(fd, 65_536, offset)
    for start in (0, 1):  # A chunk of odd length is padded, by most writers.
        if re.match(rb"[ -~]{4}....", head[start:], re.DOTALL):
            (size,) = struct.unpack_from(">I" if big_endian else "<I", head, start + 4)
            if size <= rest - start - 8:
                return False
    return rest > 1024 and any(head) and not head.startswith((b"ID3", b"TAG"))

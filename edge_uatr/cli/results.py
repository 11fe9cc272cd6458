"""One file's windows as the messages that `classify` prints."""

import logging
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from edge_uatr.audiofile import AudioFile
from edge_uatr.cli.formats import Result
from edge_uatr.core.levels import Scale
from edge_uatr.core.passages import PassageRules
from edge_uatr.errors import UatrError
from edge_uatr.files import as_text
from edge_uatr.modelfile import Model
from edge_uatr.stream import Narrator, Sender, Stamp, Timed
from edge_uatr.timestamps import Dating, clip_tag

log = logging.getLogger(__name__)


def results(
    audio: AudioFile,
    windows: Iterator[Timed],
    model: Model,
    sender: Sender,
    dating: Dating,
    full_scale_db: float | None,
) -> Iterator[Result]:
    """Warns of what the messages might not show. Raises `UatrError` after those from before a damaged place."""
    if audio.warning:
        log.warning("%s", audio.warning)
    start, tag = dating.start_of(audio), clip_tag(audio)
    if dating.pattern and not start:
        log.warning("%s does not fit the time pattern.", audio.path)

    def stamp_at(offset_s: float) -> Stamp:
        return Stamp(start and start + timedelta(seconds=offset_s), tag.clock_synced if tag else None)

    scale = Scale(full_scale_db or (tag.full_scale_db if tag else None))
    narrator = Narrator(sender, model, stamp_at, PassageRules(), scale, file=as_text(audio.path))
    windows_told, faults = 0, Counter[str]()
    try:
        for timed in windows:
            window, passages = narrator.tell(timed)
            windows_told += 1
            if window.fault:
                faults[window.fault] += 1
            yield window
            yield from passages
    except UatrError:
        yield from narrator.passages(narrator.tracker.close("fault"))
        raise
    yield from narrator.passages(narrator.tracker.close("stop"))
    if faults:
        counts = ", ".join(f"{count} {fault}" for fault, count in faults.items())
        remedy = " Is the hydrophone on another --channel?" * (faults["dead"] == windows_told)
        log.warning("%s has faults: %s, of %d windows.%s", audio.path, counts, windows_told, remedy)
    if not windows_told:
        raise UatrError(
            f"{audio.path} is too short: this model needs {model.manifest.front_end.window_s / 2:g} s or more."
        )

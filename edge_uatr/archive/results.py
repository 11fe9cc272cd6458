"""One file's windows as the messages that `classify` prints."""

import logging
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from edge_uatr.archive.formats import Result
from edge_uatr.audio.clip_tag import clip_tag
from edge_uatr.audio.reader import AudioFile
from edge_uatr.audio.start_time import Dating
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import as_text
from edge_uatr.core.levels import Scale
from edge_uatr.core.messages.builder import MessageBuilder, Sender, Stamp, TimedWindow
from edge_uatr.core.passages import PassageRules, PassageTracker
from edge_uatr.model.modelfile import Model

log = logging.getLogger(__name__)


def results(
    audio: AudioFile,
    windows: Iterator[TimedWindow],
    model: Model,
    sender: Sender,
    dating: Dating,
    full_scale_db: float | None,
) -> Iterator[Result]:
    """The messages for one file. If the file is damaged, they run up to the damage and then `UatrError` is raised."""
    if audio.warning:
        log.warning("%s", audio.warning)
    start, tag = dating.start_of(audio), clip_tag(audio)
    if dating.pattern and not start:
        log.warning("%s does not fit the time pattern.", audio.path)

    def stamp_at(offset_s: float) -> Stamp:
        return Stamp(start and start + timedelta(seconds=offset_s), tag.clock_synced if tag else None)

    scale = Scale(full_scale_db or (tag.full_scale_db if tag else None))
    builder = MessageBuilder(sender, model.id, stamp_at, scale, file=as_text(audio.path))
    tracker = PassageTracker(model.manifest, PassageRules())
    count, faults = 0, Counter[str]()
    try:
        for timed in windows:
            count += 1
            if timed.window.fault:
                faults[timed.window.fault] += 1
            yield builder.window(timed)
            yield from map(builder.passage, tracker.push(timed.window))
    except UatrError:
        yield from map(builder.passage, tracker.close("fault"))
        raise
    yield from map(builder.passage, tracker.close("stop"))
    if faults:
        counts = ", ".join(f"{number} {fault}" for fault, number in faults.items())
        remedy = " Is the hydrophone on another --channel?" if faults["dead"] == count else ""
        log.warning("%s has faults: %s, of %d windows.%s", audio.path, counts, count, remedy)
    if not count:
        raise UatrError(
            f"{audio.path} is too short: this model needs {model.manifest.front_end.window_s / 2:g} s or more."
        )

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options
from edge_uatr.common import defaults

if TYPE_CHECKING:
    from edge_uatr.audio.start_time import Dating
    from edge_uatr.core.levels import Response

log = logging.getLogger(__name__)


@click.command("classify")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.PATH)
@options.model
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["table", "jsonl", "csv", "raven", "days", "levels"]),
    default="table",
    help="How to print the results. table, jsonl, csv and raven list what was heard. days gives a row for each"
    " recorder and day, and levels gives the sound levels of each minute.",
)
@click.option("--passages", is_flag=True, help="List passages, one for each ship that goes by, instead of windows.")
@click.option(
    "--plot",
    type=options.OUT,
    help="Also draw one recorder's spectrogram, labels and passages into this file (.png, .svg or .pdf).",
)
@click.option(
    "--overlap", type=float, default=0.0, help="The share by which each window of audio overlaps the one before it."
)
@options.channel
@options.calibration
@options.dating
@click.option(
    "--raw",
    type=click.Choice(list(defaults.RAW_SUBTYPES)),
    help="Read audio that has no header, in this sample format. It needs --rate.",
)
@click.option("--rate", type=click.IntRange(1000, 10**7), help="The sample rate of --raw audio, in Hz.")
@click.option(
    "--channels", type=click.IntRange(1, 1024), default=1, help="The number of interleaved channels in --raw audio."
)
@options.jobs
def command(
    paths: tuple[Path, ...],
    model: str,
    format_name: str,
    passages: bool,
    plot: Path | None,
    overlap: float,
    channel: int,
    full_scale_db: float | None,
    response_db: Response,
    dating: Dating,
    raw: str | None,
    rate: int | None,
    channels: int,
    jobs: int | None,
) -> None:
    """Find and classify the ships in recordings.

    Each PATH is an audio file, a folder of them, or - for standard input. One recorder's files are joined where each
    starts as the last one ends. If a file cannot be read, it is reported, the others are still classified, and the exit
    status is 1.
    """
    from edge_uatr.archive.batch import events_of
    from edge_uatr.archive.formats import FORMATS
    from edge_uatr.archive.results import Wanted, results_of
    from edge_uatr.archive.spans import SpanClassifier
    from edge_uatr.audio import folders
    from edge_uatr.audio.joining import Collection
    from edge_uatr.audio.reader import Raw
    from edge_uatr.audio.survey import Reading
    from edge_uatr.common import heap
    from edge_uatr.core.messages import Passage
    from edge_uatr.model.classifier import Classifier

    if bool(raw) != bool(rate):
        raise click.UsageError("--raw and --rate go together.")
    if passages and FORMATS[format_name].needs_record:
        raise click.UsageError(f"--format {format_name} counts the passages by itself. Leave out --passages.")
    heap.keep_freed()
    classifier = Classifier.load(model)
    classifier.check(classifier.manifest.front_end.sample_rate, overlap)
    options.warn(classifier.model.caveat if passages else None)
    reading = Reading(dating, channel, Raw(rate, channels, defaults.RAW_SUBTYPES[raw]) if raw and rate else None)
    collection = Collection(folders.expand(paths), reading, jobs)
    collection.say_which_are_undated()
    timeline = None
    if plot:
        from edge_uatr.archive.plot import Timeline

        timeline = Timeline(plot, classifier.labels, collection)

    output, any_passage = FORMATS[format_name](classifier.manifest, channel, passages), False
    spans = SpanClassifier(classifier, reading, overlap, passages or bool(plot) or output.needs_levels, response_db)
    wanted = Wanted(full_scale_db, response_db, bool(plot), output.record if output.needs_record else None)
    for result in results_of(events_of(collection, spans, jobs), classifier, wanted):
        any_passage |= isinstance(result.message, Passage) and result.message.is_a_ships_end
        if isinstance(result.message, Passage) or not passages:
            output.write(result)
        if result.placed.piece.duration_s is None:
            sys.stdout.flush()
        if timeline:
            timeline.add(result)
    output.finish()
    if passages and not any_passage:
        log.info("No passages.")
    if timeline:
        timeline.save()
    sys.exit(1 if collection.failures else 0)

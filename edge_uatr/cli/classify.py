import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options
from edge_uatr.common import defaults
from edge_uatr.common.errors import UatrError

if TYPE_CHECKING:
    from edge_uatr.audio.start_time import Dating

log = logging.getLogger(__name__)


@click.command("classify")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.PATH)
@options.model
@click.option("--format", "format_name", type=click.Choice(["table", "jsonl", "csv", "raven"]), default="table")
@click.option("--passages", is_flag=True, help="Give the passages alone, one row for each ship.")
@click.option("--plot", type=options.OUT, help="Draw one file's spectrogram, labels and passages (.png, .svg, .pdf).")
@click.option("--overlap", type=float, default=0.0, help="The share of a window that the next one repeats.")
@options.channel
@click.option("--full-scale-db", type=options.Between(60, 280), help="Of the recorder, for levels in dB re 1 uPa.")
@options.dating
@click.option("--raw", type=click.Choice(list(defaults.RAW_SUBTYPES)), help="The samples have no header.")
@click.option("--rate", type=click.IntRange(1000, 10**7), help="For --raw: the sample rate in Hz.")
@click.option("--channels", type=click.IntRange(1, 1024), default=1, help="For --raw: how many are interleaved.")
@click.option("--jobs", type=click.IntRange(1, 1024), help="Processes to use.  [default: one for each core]")
def command(
    paths: tuple[Path, ...],
    model: str,
    format_name: str,
    passages: bool,
    plot: Path | None,
    overlap: float,
    channel: int,
    full_scale_db: float | None,
    dating: "Dating",
    raw: str | None,
    rate: int | None,
    channels: int,
    jobs: int | None,
) -> None:
    """Label audio files, folders of them, or - for standard input.

    A file that cannot be read is named, the rest are done, and the exit status is 1.
    """
    from edge_uatr.archive.batch import FileBatch
    from edge_uatr.archive.formats import FORMATS
    from edge_uatr.archive.results import results
    from edge_uatr.audio import folders, reader
    from edge_uatr.common import heap
    from edge_uatr.core.messages.builder import Sender
    from edge_uatr.model.classifier import Classifier

    if bool(raw) != bool(rate):
        raise click.UsageError("--raw and --rate go together.")
    heap.keep_freed()
    files = folders.expand(paths)
    if plot and (len(files) > 1 or not files[0].is_file()):
        raise click.UsageError("--plot draws one file.")
    classifier = Classifier.load(model)
    settings = classifier.manifest.front_end
    classifier.check(settings.sample_rate, overlap)
    options.warn(classifier.model.caveat if passages else None)
    layout = reader.Raw(rate, channels, defaults.RAW_SUBTYPES[raw]) if raw and rate else None
    shows_passages = passages or plot or format_name in ("table", "jsonl")
    batch = FileBatch(classifier, overlap, channel, layout, "ships" if shows_passages else "never")
    timeline = None
    if plot:
        from edge_uatr.archive.plot import Timeline

        timeline = Timeline(plot, classifier.labels)

    output = FORMATS[format_name](classifier.labels, settings.max_hz, channel, passages)
    sender, failed, any_passage = Sender("classify"), False, False
    for opened in batch.run(files, jobs):
        try:
            if isinstance(opened, UatrError):
                raise opened
            for result in results(*opened, classifier.model, sender, dating, full_scale_db):
                any_passage |= result.type == "passage"
                if result.type == "passage" or not passages:
                    output.write(result)
                if opened[0].duration_s is None:
                    sys.stdout.flush()
                if timeline:
                    timeline.add(result)
        except UatrError as error:
            log.error("%s", error)
            failed = True
        output.end_file(0 if isinstance(opened, UatrError) else opened[0].duration_s or 0)
    if passages and not any_passage:
        log.info("No passages.")
    if failed:
        sys.exit(1)
    if timeline:
        with batch.open(files[0]) as audio:
            timeline.save(audio)

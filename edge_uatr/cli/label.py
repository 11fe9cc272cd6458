import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options
from edge_uatr.common import defaults

if TYPE_CHECKING:
    from edge_uatr.audio.start_time import Dating
    from edge_uatr.data.label.csv_file import LabelCsv

KM = options.Between(0.01, 100)


@click.command("label")
@click.argument("paths", metavar="[AUDIO]...", nargs=-1, type=options.PATH)
@click.option(
    "--ais",
    "logs",
    type=options.PATH,
    metavar="LOG",
    multiple=True,
    help="An AIS log in NMEA, JSON or CSV, which may be compressed. Repeatable.",
)
@options.position
@click.option(
    "--fleet",
    type=options.PATH,
    metavar="DB",
    help="Take the clips, AIS matches and verdicts from this fleet history, instead of AUDIO and --ais.",
)
@click.option(
    "--node", "nodes", metavar="NAME", multiple=True, help="With --fleet, use only the clips of this node. Repeatable."
)
@click.option(
    "--out", type=options.OUT, required=True, help="The CSV of labels to write. `train` reads it as a data set."
)
@click.option(
    "--near-km",
    type=KM,
    default=defaults.NEAR_KM,
    help="Audio is labelled with a ship's type if that ship is moving within this many km, and no other ship "
    "is within --alone-km.",
)
@click.option(
    "--alone-km",
    type=KM,
    default=defaults.ALONE_KM,
    help="Audio gets no ship's type while a second ship is within this many km.",
)
@click.option(
    "--empty-km",
    type=KM,
    default=defaults.EMPTY_KM,
    help="Audio is labelled as background if no ship is within this many km.",
)
@options.channel
@options.dating
@click.option("--trust-clock", is_flag=True, help="Use a node's clips even if the node's clock was not synchronised.")
@options.model
def command(
    paths: tuple[Path, ...],
    logs: tuple[Path, ...],
    position: tuple[float, float] | None,
    fleet: Path | None,
    nodes: tuple[str, ...],
    out: Path,
    near_km: float,
    alone_km: float,
    empty_km: float,
    channel: int,
    dating: Dating,
    trust_clock: bool,
    model: str,
) -> None:
    """Make a training set by labelling recordings from AIS.

    It labels recordings, or a fleet's clips, by the ships that AIS shows around the hydrophone. Where the model hears a
    ship and no AIS ship fits, the label is left blank for you to fill in. If a file cannot be used, it is reported, the
    others are still labelled, and the exit status is 1.
    """
    if fleet:
        _label_fleet(fleet, nodes, out)
        return
    if nodes or not (paths and logs):
        raise click.UsageError("Give recordings and --ais, or give --fleet. --node works only with --fleet.")
    if not near_km <= alone_km <= empty_km:
        raise click.UsageError("The radii must not shrink from --near-km to --alone-km to --empty-km.")

    from edge_uatr.ais.stretches import Radii
    from edge_uatr.audio import folders
    from edge_uatr.audio.joining import Collection
    from edge_uatr.audio.survey import Reading
    from edge_uatr.data.label.csv_file import LabelCsv
    from edge_uatr.data.label.from_audio import AudioLabeller, LabelJob
    from edge_uatr.model.classifier import Classifier

    classifier, table = Classifier.load(model), LabelCsv(options.writable(out))
    collection = Collection(folders.expand(paths), Reading(dating, channel))
    job = LabelJob(logs, position, Radii(near_km, alone_km, empty_km), trust_clock, options.is_given("channel"))
    AudioLabeller(collection, job, table).run(classifier)
    table.save()
    _print_summary(table, out)
    sys.exit(1 if collection.failures else 0)


def _label_fleet(fleet: Path, nodes: tuple[str, ...], out: Path) -> None:
    from edge_uatr.data.label.csv_file import LabelCsv
    from edge_uatr.fleet.teaching import label_fleet

    context = click.get_current_context()
    if set(filter(options.is_given, context.params)) - {"fleet", "nodes", "out", "paths"} or context.params["paths"]:
        raise click.UsageError("The fleet has done the matching, so --fleet takes only --node and --out.")
    table = LabelCsv(options.writable(out))
    label_fleet(fleet, nodes, out.with_name(f"{out.stem}-clips"), table)
    table.save()
    _print_summary(table, out)


def _print_summary(table: LabelCsv, out: Path) -> None:
    click.echo(f"Wrote {out}." if table.seconds else f"Wrote {out}, but nothing could be labelled.")
    for name, seconds in sorted(table.seconds.items()):
        vessels = f", vessels: {len(table.vessels[name])}" if table.vessels[name] else ""
        click.echo(f"  {seconds / 60:7.1f} minutes  {name}{vessels}")
    for why, thrown_s in sorted(table.thrown_s.items(), key=lambda item: -item[1]):
        if thrown_s >= 1:
            click.echo(f"  {thrown_s / 60:7.1f} minutes  thrown away: {why}")
    if table.unexplained:
        click.echo(
            f"Sounds like a ship that no AIS ship fits: {len(table.unexplained)}. See the spectrograms "
            f"in {table.pictures}, and fill in their labels. `train` skips rows without a label."
        )

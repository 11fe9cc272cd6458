import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options
from edge_uatr.common import defaults

if TYPE_CHECKING:
    from edge_uatr.audio.start_time import Dating

KM = options.Between(0.01, 100)


def _position(_: click.Context, __: click.Parameter, text: str) -> tuple[float, float]:
    try:
        latitude, longitude = map(float, text.split(","))
        if abs(latitude) <= 90 and abs(longitude) <= 180:
            return latitude, longitude
    except ValueError:
        pass
    raise click.BadParameter("give the latitude and then the longitude in degrees, like 49.04,-123.43")


@click.command("label")
@click.argument("paths", metavar="AUDIO...", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--ais",
    "logs",
    type=options.PATH,
    metavar="LOG",
    multiple=True,
    required=True,
    help="NMEA or CSV. Repeat it for more.",
)
@click.option("--position", metavar="LAT,LON", required=True, callback=_position, help="Of the hydrophone.")
@click.option("--out", type=options.OUT, required=True, help="The CSV to write, for `train`.")
@click.option("--near-km", type=KM, default=defaults.NEAR_KM, help="A moving ship this near gives its type...")
@click.option("--alone-km", type=KM, default=defaults.ALONE_KM, help="...if no other is this near.")
@click.option("--empty-km", type=KM, default=defaults.EMPTY_KM, help="With no ship this near, it is background.")
@options.dating
@click.option("--trust-clock", is_flag=True, help="Use a node's clips even if its clock was not synchronised.")
@options.model
def command(
    paths: tuple[Path, ...],
    logs: tuple[Path, ...],
    position: tuple[float, float],
    out: Path,
    near_km: float,
    alone_km: float,
    empty_km: float,
    dating: "Dating",
    trust_clock: bool,
    model: str,
) -> None:
    """Label recordings by the ships that AIS shows around the hydrophone.

    Where the model hears a ship and AIS shows none, the label is left blank, for you to fill in.
    """
    if not near_km <= alone_km <= empty_km:
        raise click.UsageError("The radii must not shrink from --near-km to --alone-km to --empty-km.")

    from edge_uatr.ais.traffic import Radii
    from edge_uatr.audio import folders
    from edge_uatr.data.label import UNREADABLE, label
    from edge_uatr.data.label_csv import pictures_folder
    from edge_uatr.model.classifier import Classifier

    radii = Radii(near_km, alone_km, empty_km)
    totals = label(
        folders.expand(paths),
        logs,
        position,
        radii,
        dating,
        Classifier.load(model),
        options.writable(out),
        trust_clock,
    )
    click.echo(f"Wrote {out}." if totals.seconds else f"Wrote {out}, but nothing could be labelled.")
    for name, seconds in sorted(totals.seconds.items()):
        vessels = f", {len(totals.vessels[name])} vessels" if totals.vessels[name] else ""
        click.echo(f"  {seconds / 60:7.1f} minutes  {name}{vessels}")
    for why, seconds in totals.thrown_s.most_common():
        if seconds:
            click.echo(f"  {seconds / 60:7.1f} minutes  thrown away: {why}")
    if totals.unexplained:
        click.echo(
            f"{totals.unexplained} passages are unexplained: heard, with no AIS ship in range. See the spectrograms in "
            f"{pictures_folder(out)}, and fill in their labels. `train` passes over blank ones."
        )
    sys.exit(int(UNREADABLE in totals.thrown_s))

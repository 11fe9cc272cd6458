from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click

from edge_uatr.cli import options

TIME = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M"])


@click.command("forget-ais")
@click.option(
    "--db",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default="fleet.db",
    help="The fleet's history database.",
)
@click.option("--from", "start", type=TIME, required=True, help="The start of the period to forget, in UTC.")
@click.option(
    "--until",
    "end",
    type=TIME,
    required=True,
    help="The end of the period to forget, in UTC. This moment itself is kept.",
)
def command(db: Path, start: datetime, end: datetime) -> None:
    """Erase a period's AIS data from the fleet's history.

    Use it to replace a wrong AIS log with a corrected one. Stop the fleet first. When the fleet starts again, it
    matches that period's passages against its AIS logs anew. The verdicts that people gave are kept.
    """
    from edge_uatr.fleet.ais.matcher import forget_ais
    from edge_uatr.fleet.history.store import FleetHistory

    if end <= start:
        raise click.UsageError("--until must be later than --from.")
    with closing(FleetHistory(options.writable(db))) as history:
        count = forget_ais(history, *(time.replace(tzinfo=UTC).timestamp() for time in (start, end)))
    click.echo(f"Forgot what AIS said of {count} passages. Start the fleet with the corrected log.")

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click

from edge_uatr.cli import options

TIME = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M"])


@click.command("forget-ais")
@click.option(
    "--db", type=click.Path(exists=True, dir_okay=False, path_type=Path), default="fleet.db", help="The history."
)
@click.option("--from", "start", type=TIME, required=True, help="The first moment to forget, in UTC.")
@click.option("--until", "end", type=TIME, required=True, help="The first moment to keep, in UTC.")
def command(db: Path, start: datetime, end: datetime) -> None:
    """Forget all that AIS said of some time, so that a corrected log can take its place.

    Stop the fleet first. When it starts again, it matches that time anew from its logs. Verdicts stay.
    """
    from edge_uatr.fleet.ais.matcher import forget_ais
    from edge_uatr.fleet.history.store import FleetHistory

    if end <= start:
        raise click.UsageError("--until must be later than --from.")
    with closing(FleetHistory(options.writable(db))) as history:
        count = forget_ais(history, *(time.replace(tzinfo=UTC).timestamp() for time in (start, end)))
    click.echo(f"Forgot what AIS said of {count} passages. Start the fleet with the corrected log.")

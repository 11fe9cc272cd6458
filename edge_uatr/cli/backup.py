from pathlib import Path

import click

from edge_uatr.cli import options


@click.command("backup")
@click.option(
    "--db",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default="fleet.db",
    help="The fleet's history database, which is to be copied.",
)
@click.option(
    "--out",
    type=options.OUT,
    required=True,
    help="The backup file to write. An earlier backup of the same name is replaced.",
)
def command(db: Path, out: Path) -> None:
    """Back up the fleet's history database, and check the copy.

    The fleet may be running. To restore a backup, stop the fleet, and give the backup as --db and the fleet's own file
    as --out.
    """
    from edge_uatr.fleet.history.backup import back_up

    passages, replaced = back_up(db, options.writable(out))
    click.echo(f"Wrote and checked {out}: {passages} passages, {out.stat().st_size / 1e6:.1f} MB.")
    if replaced:
        click.echo(f"The history that was there is kept as {replaced}.")

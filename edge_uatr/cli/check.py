import sys
from pathlib import Path

import click

from edge_uatr.cli import options

COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red", "now": "cyan"}


@click.command("check")
@options.config
@click.option(
    "--tone-db",
    type=options.Between(100, 220),
    metavar="LEVEL",
    help="Calibrate the hydrophone from a pistonphone that sounds at this level, in dB re 1 uPa. Add 26 to a "
    "level that is given in dB re 20 uPa.",
)
def command(config_path: Path, tone_db: float | None) -> None:
    """Test a node before it goes in the water.

    It checks the config, model, audio device, signal, disk, power supply, clock and broker. In a terminal it asks you
    to tap the hydrophone. Stop the service first, because a sound card serves one program at a time. The exit status is
    1 on any failure.
    """
    from edge_uatr.node.deck.check import check

    failed = False
    for verdict, subject, text in check(config_path, tone_db, has_terminal=sys.stdout.isatty()):
        click.echo(f"{click.style(f'{verdict:<4}', COLOURS[verdict])}  {subject:<6}  {text}")
        failed |= verdict == "FAIL"
    sys.exit(int(failed))

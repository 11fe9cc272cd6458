import sys
from pathlib import Path

import click

from edge_uatr.cli import options

COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


@click.command("check")
@options.config
def command(config_path: Path) -> None:
    """Test a node before it goes in the water: config, model, device, signal, disk, clock and broker.

    Stop the service first: a sound card serves one program at a time. The exit status is 1 on any failure.
    """
    from edge_uatr.node.check import check

    failed = False
    for verdict, subject, text in check(config_path):
        click.echo(f"{click.style(f'{verdict:<4}', COLOURS[verdict])}  {subject:<6}  {text}")
        failed |= verdict == "FAIL"
    sys.exit(int(failed))

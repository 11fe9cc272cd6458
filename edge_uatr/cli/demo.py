import signal
import sys
from pathlib import Path

import click

from edge_uatr.cli import options


@click.command("demo")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=options.PATH)
@options.model
@click.option("--speed", type=options.Between(0, 1e6), default=10.0, help="1 is real time, 0 as fast as it can.")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=0,
    help="For the fleet page.  [default: any free one]",
    show_default=False,
)
def command(files: tuple[Path, ...], model: str, speed: float, port: int) -> None:
    """Run real nodes, a broker and the fleet's pages on loopback, and show one node's messages as they come.

    It plays your files or, with none, a simulated sea with AIS. In a terminal it stays live until Ctrl-C.
    """
    from edge_uatr.audio import folders
    from edge_uatr.demo.run import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stay = bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())
    sys.exit(run_demo(list(folders.expand(files)), model, speed, port, stay))

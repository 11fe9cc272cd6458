import signal
import sys
from pathlib import Path

import click

from edge_uatr.cli import options


@click.command("demo")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=options.PATH)
@options.model
@click.option(
    "--speed",
    type=options.Between(0, 1e6),
    default=10.0,
    help="How many times faster than real time to play the audio. 0 plays it as fast as possible.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=0,
    help="The port on which to serve the fleet's web pages.  [default: any free port]",
    show_default=False,
)
def command(files: tuple[Path, ...], model: str, speed: float, port: int) -> None:
    """Try the whole system on this machine, without a hydrophone.

    It runs real nodes, a broker and the fleet's web pages on loopback, and prints one node's messages as they come. It
    plays your audio files or, if you give none, a simulated sea with AIS. In a terminal it keeps running until you
    press Ctrl-C.
    """
    from edge_uatr.audio import folders
    from edge_uatr.demo.run import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stay = bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())
    sys.exit(run_demo(list(folders.expand(files)), model, speed, port, stay))

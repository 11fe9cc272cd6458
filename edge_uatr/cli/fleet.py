import logging
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options

if TYPE_CHECKING:
    from edge_uatr.mqtt.broker import Broker

log = logging.getLogger(__name__)


@click.command("fleet")
@options.broker
@click.option("--port", type=click.IntRange(0, 65_535), default=8080)
@click.option("--host", default="127.0.0.1", help="The address to serve on. The page has no login.")
@click.option("--db", type=options.OUT, default="fleet.db", help="The history.")
def command(broker: "Broker | None", port: int, host: str, db: Path) -> None:
    """Keep the fleet's history, and serve its page and /metrics."""
    from edge_uatr.fleet.service import serving

    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with serving(options.required(broker), options.writable(db), host, port) as fleet:
        log.info("The fleet is at %s, and its history in %s.", fleet.url, db)
        while not stopping.wait(1):
            if not fleet.is_alive:
                raise RuntimeError("a thread of the fleet has died")

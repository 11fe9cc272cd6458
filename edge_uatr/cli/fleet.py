import logging
import re
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options
from edge_uatr.common import defaults, systemd

if TYPE_CHECKING:
    from edge_uatr.mqtt.broker import Broker

log = logging.getLogger(__name__)


@click.command("fleet")
@options.broker
@click.option("--port", type=click.IntRange(0, 65_535), default=8080, help="The port on which to serve the web pages.")
@click.option(
    "--host",
    default="127.0.0.1",
    help="The address on which to serve the web pages. Anyone who can reach it can read them.",
)
@click.option(
    "--public-url", metavar="URL", help="The URL at which a proxy serves the web pages. Alerts link to this URL."
)
@click.option(
    "--web-password-file",
    type=options.PATH,
    metavar="FILE",
    help="A file with the password that the pages ask for before they save a verdict or retire a node. Without"
    " this option, they need the token in the address that is printed at the start.",
)
@options.history
@click.option(
    "--clips-mb",
    type=options.Between(0, 1e7),
    default=defaults.FLEET_CLIPS_MB,
    help="How many megabytes of audio clips to keep. The oldest clips are deleted first.",
)
@click.option(
    "--ais",
    metavar="SOURCE",
    multiple=True,
    help="Where to get AIS reports: a log file, tcp://HOST:PORT or udp://HOST:PORT. Repeatable.",
)
@click.option(
    "--notify-file",
    type=options.PATH,
    metavar="FILE",
    help="A file that says where to send alerts, with one Apprise URL on each line.",
)
@click.option(
    "--notify-type",
    "types",
    metavar="TYPE",
    multiple=True,
    help="Also send an alert when a ship of this type passes. It needs --notify-file. Repeatable.",
)
def command(
    broker: Broker | None,
    port: int,
    host: str,
    public_url: str | None,
    web_password_file: Path | None,
    db: Path,
    clips_mb: float,
    ais: tuple[str, ...],
    notify_file: Path | None,
    types: tuple[str, ...],
) -> None:
    """Run the shore service, which collects what the nodes report.

    It keeps the fleet's history, checks passages against AIS, sends alerts, and serves the web pages and /metrics.
    Without --broker it only serves what the history already holds, such as imported recordings.
    """
    from edge_uatr.common.secrets_file import read_password
    from edge_uatr.core.manifest import label_name
    from edge_uatr.fleet.alerts.destinations import read_destinations
    from edge_uatr.fleet.service import FleetSettings, serving
    from edge_uatr.fleet.web.server import Access

    if types and not notify_file:
        raise click.UsageError("--notify-type needs --notify-file.")
    if public_url and not re.fullmatch(r"https?://[\w.-]+(:\d+)?(/[^?#\s]*)?", public_url):
        raise click.UsageError("--public-url must be a URL like https://example.org/fleet/.")
    if (password := read_password(web_password_file) if web_password_file else None) == "":
        raise click.UsageError(f"{web_password_file} is empty.")
    settings = FleetSettings(
        broker,
        options.writable(db),
        Access(host, port, public_url, password),
        ais,
        read_destinations(notify_file) if notify_file else (),
        list(map(label_name, types)),
        clips_mb,
    )
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with serving(settings) as fleet:
        log.info("The fleet is at %s and its history is in %s.", fleet.url_with_token, db)
        systemd.notify("READY=1")
        while not stopping.wait(1):
            if not fleet.is_alive:
                raise RuntimeError("a thread of the fleet has died")

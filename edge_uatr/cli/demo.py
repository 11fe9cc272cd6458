import math
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options

if TYPE_CHECKING:
    from edge_uatr.mqtt import Session

NODE = "demo"
LAG_S = 5.0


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
    """Run a real node, a broker and the fleet page on loopback, and show the messages as they come.

    It plays your files or, with none, a simulated scene. In a terminal the page then stays up until Ctrl-C.
    """
    import msgspec
    import soundfile

    from edge_uatr import folders, modelfile
    from edge_uatr.files import needs_text_name
    from edge_uatr.fleet.demo_broker import embedded_broker
    from edge_uatr.fleet.server import serving
    from edge_uatr.lab import simulate
    from edge_uatr.mqtt import Session

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    paths, model_path = folders.expand(files), modelfile.locate(model).absolute()
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not paths:
            click.echo("Playing simulated audio: noise with the spectra of a real sea, tanker and tug.", err=True)
            soundfile.write(path := folder / "simulated.wav", simulate.demo_scene(), simulate.RATE, "FLOAT")
            paths = [path]
        broker = stack.enter_context(embedded_broker())
        fleet = stack.enter_context(serving(broker, folder / "fleet.db", "127.0.0.1", port))
        session = stack.enter_context(Session.open(broker, "demo-subscriber"))
        session.subscribe("uatr/#")
        click.echo(f"Broker: {broker}   Fleet page: {fleet.url}", err=True)

        for path in paths:
            config = {
                "node": NODE,
                "model": str(model_path),
                "state_dir": "state",
                "health_every_s": 10,
                "audio": {"file": str(needs_text_name(path.absolute())), "speed": speed},
                "mqtt": {"url": broker.url, "protocol": broker.protocol},
            }
            (folder / "node.yaml").write_bytes(msgspec.json.encode(config))
            with subprocess.Popen([sys.executable, "-m", "edge_uatr", "run", "--config", folder / "node.yaml"]) as node:
                try:
                    _follow(session, node)
                finally:
                    node.terminate()
            if node.returncode:
                sys.exit(node.returncode)
        if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
            click.echo(f"The audio has ended. The page stays at {fleet.url} until you press Ctrl-C.", err=True)
            while True:
                _show(session)


def _follow(session: "Session", node: subprocess.Popen[bytes]) -> None:
    """Until the node's last word has come through the broker, which may lag behind it."""
    stopped, deadline_s = False, math.inf
    while time.monotonic() < deadline_s:
        stopped |= "stopped" in _show(session)
        if node.poll() is not None:
            deadline_s = 0 if stopped or node.returncode else min(deadline_s, time.monotonic() + LAG_S)


def _show(session: "Session") -> list[str]:
    """Print what arrives in the next moment, and return it."""
    import msgspec

    from edge_uatr.core.messages import Health, Passage, Published, Status, Window
    from edge_uatr.mqtt import Received

    shown = []
    for event in (event for event in session.poll(0.3) if isinstance(event, Received)):
        text = event.payload.decode(errors="replace")
        with suppress(ValueError):
            match m := msgspec.json.decode(event.payload, type=Published):
                case Window():
                    text = f"{m.offset_s:6.0f} s  {m.label:<11} {m.confidence:.2f}"
                    text += f"  {m.latency_ms:5.2f} ms  {m.energy_uwh:5.2f} uWh"
                case Passage():
                    text = click.style(
                        f"{m.offset_s:6.0f} s  {m.label:<11} {m.confidence:.2f}  {m.state}, after {m.duration_s:.0f} s",
                        bold=True,
                    )
                case Health():
                    text = (
                        f"heard {m.audio.heard_s:.0f} s, {m.memory_mb:.0f} MB, alarms: {', '.join(m.alarms) or 'none'}"
                    )
                case Status():
                    text = m.state
        click.echo(f"{event.topic:<18} {text}")
        shown.append(text)
    return shown

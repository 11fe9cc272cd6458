"""The demo: a real node plays audio to a real broker and fleet, all on loopback."""

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import msgspec
import soundfile

from edge_uatr.common.files import needs_text_name
from edge_uatr.core.messages import Status
from edge_uatr.demo.broker import embedded_broker
from edge_uatr.demo.display import show_arrivals
from edge_uatr.evaluation.scenes import simulate
from edge_uatr.evaluation.scenes.water import RATE
from edge_uatr.fleet.service import serving
from edge_uatr.model import modelfile
from edge_uatr.mqtt.session import Session

NODE = "demo"
LONGEST_LAG_S = 5.0


def run_demo(paths: Sequence[Path], model: str, speed: float, port: int, stay: bool) -> int:
    """Play the files, or a simulated scene; return the exit status. With `stay`, the page stays up until Ctrl-C."""
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not paths:
            click.echo(
                "Playing simulated audio: a tug passes while a tanker is still heard.",
                err=True,
            )
            soundfile.write(path := folder / "simulated.wav", simulate.demo_scene(), RATE, "FLOAT")
            paths = [path]
        broker = stack.enter_context(embedded_broker())
        fleet = stack.enter_context(serving(broker, folder / "fleet.db", "127.0.0.1", port))
        session = stack.enter_context(Session.open(broker, "demo-subscriber"))
        session.subscribe("uatr/#")
        click.echo(f"Broker: {broker}   Fleet page: {fleet.url}", err=True)

        for path in paths:
            config = {
                "node": NODE,
                "model": str(modelfile.locate(model).absolute()),
                "state_dir": "state",
                "health_every_s": 10,
                "audio": {"file": str(needs_text_name(path.absolute())), "speed": speed},
                "mqtt": {"url": broker.url, "protocol": broker.protocol},
            }
            (folder / "node.yaml").write_bytes(msgspec.json.encode(config))
            if status := _run_node(folder / "node.yaml", session):
                return status
        if stay:
            click.echo(f"The audio has ended. The page stays at {fleet.url} until you press Ctrl-C.", err=True)
            while True:
                show_arrivals(session)
    return 0


def _run_node(config: Path, session: Session) -> int:
    """Show a node's messages up to its `stopped`, which may come through the broker after the node has exited."""
    with subprocess.Popen([sys.executable, "-m", "edge_uatr", "run", "--config", config]) as node:
        try:
            deadline_s = math.inf
            while time.monotonic() < deadline_s:
                if any(isinstance(each, Status) and each.state == "stopped" for each in show_arrivals(session)):
                    return node.wait()
                if node.poll() is not None:
                    deadline_s = 0 if node.returncode else min(deadline_s, time.monotonic() + LONGEST_LAG_S)
            return node.wait()
        finally:
            node.terminate()

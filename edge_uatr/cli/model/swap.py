import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_uatr.cli import options

if TYPE_CHECKING:
    from edge_uatr.core.messages import Action
    from edge_uatr.mqtt.broker import Broker


def _on_nodes(function: options.Command) -> options.Command:
    for option in (
        click.option(
            "--wait",
            type=options.Between(1, 30 * 86_400),
            default=120.0,
            help="Seconds to wait for answers, after which the command expires.",
        ),
        options.broker,
        click.option(
            "--node",
            "nodes",
            metavar="NAME",
            multiple=True,
            help="A node to reach through --broker. Repeat it for more.",
        ),
        click.option("--config", "config_path", type=options.PATH, help="The node.yaml of the node on this machine."),
    ):
        function = option(function)
    return function


@click.command()
@click.argument("model", metavar="M")
@_on_nodes
def install(model: str, **where: Any) -> None:
    """Check a model and put it into service, here or on nodes at sea."""
    from edge_uatr.model import modelfile

    _swap("install", modelfile.locate(model), **where)


@click.command()
@_on_nodes
def rollback(**where: Any) -> None:
    """Return to the model that was in service before."""
    _swap("rollback", None, **where)


def _swap(
    action: "Action",
    path: Path | None,
    config_path: Path | None,
    nodes: tuple[str, ...],
    broker: "Broker | None",
    wait: float,
) -> None:
    from edge_uatr.fleet.commands import push
    from edge_uatr.model import modelfile
    from edge_uatr.node import config_file
    from edge_uatr.node.models import install as here
    from edge_uatr.node.models.trial import try_model

    local = config_file.load(config_path) if config_path else None
    if nodes:
        content = modelfile.read_bytes(path) if path else None
        if content is not None:
            options.warn(try_model(content, str(path), overlap=0).caveat)
        failed = False
        broker = options.required(broker or (local.mqtt if local else None))
        for node, ok, detail in push(broker, nodes, action, content, wait):
            click.echo(f"{node}: {'ok' if ok else 'FAILED'}: {detail}")
            failed |= not ok
        sys.exit(1 if failed else 0)
    if not local:
        raise click.UsageError("Give --config for the node on this machine, or --node and --broker for nodes at sea.")
    model = here.install(local, path) if path else here.roll_back(local)
    options.warn(model.caveat)
    click.echo(f"{model.id} passed its checks. {local.node} takes it within 10 s, or when it next starts.")

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_uatr.cli import options

if TYPE_CHECKING:
    from edge_uatr.mqtt.broker import Broker

NO_ANSWER = 3


def _on_nodes(function: options.Command) -> options.Command:
    for option in (
        click.option(
            "--wait",
            type=options.Between(1, 30 * 86_400),
            default=120.0,
            help="Seconds to wait for each answer, after which the command expires.",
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
@click.option("--force", is_flag=True, help="Even if it would lose passages, or overspend a node's budget.")
@_on_nodes
def install(model: str, force: bool, **where: Any) -> None:
    """Check a model and put it into service, here or on nodes at sea.

    Of several nodes, the first must be seen to classify and be healthy before the next is tried.
    The exit status is 1 after a failure, and 3 if a node has not answered yet.
    """
    from edge_uatr.model import modelfile

    _swap(modelfile.locate(model), force, **where)


@click.command()
@_on_nodes
def rollback(**where: Any) -> None:
    """Return to the model that was in service before."""
    _swap(None, False, **where)


def _swap(
    path: Path | None,
    force: bool,
    config_path: Path | None,
    nodes: tuple[str, ...],
    broker: Broker | None,
    wait: float,
) -> None:
    from edge_uatr.node import config_file
    from edge_uatr.node.models import install as here

    local = config_file.load(config_path) if config_path else None
    if nodes:
        _swap_at_sea(path, force, nodes, options.required(broker or (local.mqtt if local else None)), wait)
    elif local:
        model, differences = here.install(local, path, force) if path else (here.roll_back(local), "")
        options.warn(model.caveat)
        click.echo(f"{model.id} passed its checks. {local.node} takes it within 10 s, or when it next starts.")
        if differences:
            click.echo(differences)
    else:
        raise click.UsageError("Give --config for the node on this machine, or --node and --broker for nodes at sea.")


def _swap_at_sea(path: Path | None, force: bool, nodes: tuple[str, ...], broker: Broker, wait: float) -> None:
    from edge_uatr.fleet.rollout.steps import Candidate, roll_out
    from edge_uatr.model import modelfile
    from edge_uatr.node.models.trial import try_model

    candidate, results = None, set()
    if path:
        content = modelfile.read_bytes(path)
        candidate = Candidate(try_model(content, str(path), overlap=0), content, force)
        options.warn(candidate.model.caveat)
    for node, result, detail in roll_out(broker, nodes, candidate, wait):
        click.echo(f"{node}: {result}: {detail}")
        results.add(result)
    sys.exit(1 if "FAILED" in results else NO_ANSWER if "no answer yet" in results else 0)

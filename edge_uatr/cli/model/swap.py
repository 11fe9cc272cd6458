import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options
from edge_uatr.common.errors import UatrError

if TYPE_CHECKING:
    from edge_uatr.fleet.commands.rollout import Outcome
    from edge_uatr.model.modelfile import Model
    from edge_uatr.mqtt.broker import Broker
    from edge_uatr.node.config import Config


def _node_options(function: options.Command) -> options.Command:
    """Add the options that say which nodes a command acts on, and how to reach them."""
    for option in (
        options.wait,
        options.broker,
        click.option(
            "--node",
            "nodes",
            metavar="NAME",
            multiple=True,
            help="The name of a remote node, which is reached through --broker. Repeatable.",
        ),
        click.option(
            "--config",
            "config_path",
            type=options.PATH,
            help="The config file, node.yaml, of the node on this machine.",
        ),
    ):
        function = option(function)
    return function


@click.command()
@click.argument("model", metavar="M")
@click.option(
    "--force",
    is_flag=True,
    help="Install the model even if it misses passages that the present model hears, or if sending it would "
    "exceed a node's data budget.",
)
@_node_options
def install(
    model: str, force: bool, config_path: Path | None, nodes: tuple[str, ...], broker: Broker | None, wait: float
) -> None:
    """Check a model, and put it into service on nodes.

    M is a shipped model's name or a model file. Give --config for the node on this machine, or --node and --broker for
    nodes at sea. With several nodes, the first must classify with the new model and stay healthy before the next one
    gets it. The exit status is 1 after a failure, and 3 if a node has not answered yet.
    """
    from edge_uatr.model import modelfile

    path, config = modelfile.locate(model), _local_config(config_path, nodes)
    if config and not nodes:
        from edge_uatr.node.models import install as local

        _print_local_result(config, *local.install(config, path, force))
        return
    from edge_uatr.fleet.commands import rollout
    from edge_uatr.node.models.trial import try_model

    broker, content = _broker_for(broker, config), modelfile.read_bytes(path)
    candidate = rollout.Candidate(try_model(content, str(path), overlap=0), content, force)
    options.warn(candidate.model.caveat)
    _print_outcomes_and_exit(rollout.install(broker, list(dict.fromkeys(nodes)), candidate, wait))


@click.command()
@click.argument("model", metavar="[M]", required=False)
@_node_options
def rollback(
    model: str | None, config_path: Path | None, nodes: tuple[str, ...], broker: Broker | None, wait: float
) -> None:
    """Return nodes to the model that they ran before.

    M is the model to undo: its file, or its id such as new@3f2a91c07b5e. A node that runs another model is left alone.
    For several nodes, M is required.
    """
    from edge_uatr.model import modelfile

    config, names = _local_config(config_path, nodes), list(dict.fromkeys(nodes))
    if len(names) > 1 and not model:
        raise click.UsageError(
            "For several nodes, name the model to undo: edge-uatr model rollback new.onnx --node ..."
        )
    undo = model if not model or re.fullmatch(r".+@[0-9a-f]{12}", model) else modelfile.load(model).id
    if config and not nodes:
        from edge_uatr.node.models import install as local

        _print_local_result(config, local.roll_back(config, undo))
        return
    from edge_uatr.fleet.commands import rollout

    _print_outcomes_and_exit(rollout.roll_back(_broker_for(broker, config), names, undo, wait))


def _local_config(path: Path | None, nodes: tuple[str, ...]) -> Config | None:
    from edge_uatr.node import config_file

    if not (path or nodes):
        raise click.UsageError("Give --config for the node on this machine, or --node and --broker for nodes at sea.")
    return config_file.load(path) if path else None


def _broker_for(broker: Broker | None, config: Config | None) -> Broker:
    return options.required(broker or (config.mqtt if config else None))


def _print_local_result(config: Config, model: Model, differences: str = "") -> None:
    options.warn(model.caveat)
    click.echo(f"{model.id} passed its checks. {config.node} takes it within 10 s, or when it next starts.")
    if differences:
        click.echo(differences)


def _print_outcomes_and_exit(outcomes: Iterable[Outcome]) -> None:
    results = set()
    for node, result, detail in outcomes:
        click.echo(f"{node}: {result}: {detail}")
        results.add(result)
    if results == {"left alone"}:
        raise UatrError("no node runs that model, so nothing was changed.")
    sys.exit(1 if "FAILED" in results else options.NO_ANSWER if "no answer yet" in results else 0)

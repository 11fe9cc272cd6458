import click

from edge_uatr.cli.model import info, swap, wrap


@click.group("model")
def command() -> None:
    """Inspect, wrap, install and roll back models."""


for _command in (info.command, wrap.command, swap.install, swap.rollback):
    command.add_command(_command)

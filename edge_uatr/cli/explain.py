from pathlib import Path

import click

from edge_uatr.cli import options


@click.command("explain")
@click.argument("file", type=options.PATH)
@options.model
@click.option("--out", type=options.OUT, default="explanation.png", help="The picture (.png, .svg, .pdf).")
@click.option("--at", "at_s", type=options.Between(0, 1e9), metavar="SECONDS", help="[default: the clearest window]")
@click.option("--label", help="Show what speaks for this label.  [default: the likeliest]")
@options.channel
def command(file: Path, model: str, out: Path, at_s: float | None, label: str | None, channel: int) -> None:
    """Draw why a model gives its answer for a recording."""
    from edge_uatr.train.explain import explain

    click.echo(f"Wrote {out}: {explain(model, file, out, at_s, label, channel)}")

from pathlib import Path

import click

from edge_uatr.cli import options


@click.command("explain")
@click.argument("file", type=options.PATH)
@options.model
@click.option(
    "--out", type=options.OUT, default="explanation.png", help="The picture file to write (.png, .svg or .pdf)."
)
@click.option(
    "--at",
    "at_s",
    type=options.Between(0, 1e9),
    metavar="SECONDS",
    help="Explain the window at this many seconds into the file.  [default: the window in which the label is "
    "likeliest]",
)
@click.option("--label", help="Show the evidence for this label.  [default: the likeliest label]")
@options.channel
def command(file: Path, model: str, out: Path, at_s: float | None, label: str | None, channel: int) -> None:
    """Draw which parts of a recording led a model to its answer.

    The picture shows the spectrogram of one window of FILE, with a heat map of the evidence for a label.
    """
    from edge_uatr.train.explain import explain

    click.echo(f"Wrote {out}: {explain(model, file, out, at_s, label, channel)}")

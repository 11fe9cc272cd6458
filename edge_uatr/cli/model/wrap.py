from pathlib import Path
from typing import Any

import click

from edge_uatr.cli import options
from edge_uatr.common.errors import UatrError


@click.command("wrap")
@click.argument("source", type=options.PATH)
@click.option("--out", type=options.OUT, required=True, help="The model file to write.")
@click.option("--labels", required=True, help="In the order of the outputs, with commas between them.")
@click.option("--background", help='The label that means "no ship".  [default: background, if there is one]')
@click.option(
    "--front-end",
    "paper",
    type=click.Choice(["shufflefac", "lhknet"]),
    default="shufflefac",
    help="Start from this paper's front end. The options below change it.",
)
@click.option("--sample-rate", type=int)
@click.option("--window-s", type=float)
@click.option("--n-fft", type=int)
@click.option("--hop", type=int)
@click.option("--taper", type=click.Choice(["hamming", "hann"]))
@click.option("--padding", type=click.Choice(["reflect", "zeros", "none"]), help="none: frames are not centred.")
@click.option("--spectrum", type=click.Choice(["magnitude", "power"]))
@click.option("--n-mels", type=int)
@click.option("--min-hz", type=float)
@click.option("--max-hz", type=float, help="[default: half the sample rate]")
@click.option("--mel-scale", type=click.Choice(["htk", "slaney"]))
@click.option("--area-norm/--no-area-norm", default=None)
@click.option("--min-db", type=float)
@click.option("--max-db", type=float)
@click.option("--frames-first", is_flag=True, help="The network takes frames by bands, not bands by frames.")
@click.option("--repeat-channels", is_flag=True, help="The network takes one spectrogram in each of three channels.")
def command(
    source: Path,
    out: Path,
    labels: str,
    background: str | None,
    paper: str,
    frames_first: bool,
    repeat_channels: bool,
    **changes: Any,
) -> None:
    """Make a model file from a plain ONNX classifier of log-Mel spectrograms."""

    from edge_uatr.common.files import write_atomically
    from edge_uatr.core.manifest import BACKGROUND
    from edge_uatr.model import modelfile, wrap

    front_end = wrap.front_end_of(paper, {name: value for name, value in changes.items() if value is not None})
    if out.exists() and source.exists() and out.samefile(source):
        raise UatrError("--out would overwrite the source. Choose another name.")
    names = tuple(label.strip() for label in labels.split(","))
    background = background or next((name for name in names if name.lower() == BACKGROUND), None)
    content = wrap.wrap(
        source, out.stem[:64], names, background, front_end, frames_first=frames_first, repeat_channels=repeat_channels
    )
    model = modelfile.parse(content, str(source))
    write_atomically(options.writable(out), content)
    options.warn(model.caveat)
    click.echo(f"Wrote {out}: {model.id}.")

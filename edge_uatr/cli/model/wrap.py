from pathlib import Path
from typing import Any

import click

from edge_uatr.cli import options
from edge_uatr.common.errors import UatrError


@click.command("wrap")
@click.argument("source", type=options.PATH)
@click.option("--out", type=options.OUT, required=True, help="The model file to write.")
@click.option(
    "--labels", required=True, help="The class labels in the order of the network's outputs, separated by commas."
)
@click.option("--background", help='The label that means "no ship".  [default: background, if there is one]')
@click.option(
    "--front-end",
    "paper",
    type=click.Choice(["shufflefac", "lhknet"]),
    default="shufflefac",
    help="Compute spectrograms as this paper does. Each option below changes one of the paper's settings.",
)
@click.option("--sample-rate", type=int, help="The sample rate in Hz at which the spectrogram is computed.")
@click.option("--window-s", type=float, help="How many seconds of audio the network classifies at a time.")
@click.option("--n-fft", type=int, help="The length of each FFT frame, in samples.")
@click.option("--hop", type=int, help="The step from one FFT frame to the next, in samples.")
@click.option(
    "--taper", type=click.Choice(["hamming", "hann"]), help="The window function that is applied to each FFT frame."
)
@click.option(
    "--padding",
    type=click.Choice(["reflect", "zeros", "none"]),
    help="How both ends of the audio are padded to centre the FFT frames. With none, frames are not centred.",
)
@click.option(
    "--spectrum",
    type=click.Choice(["magnitude", "power"]),
    help="Whether the mel bands add up the FFT's magnitude or its power.",
)
@click.option("--n-mels", type=int, help="The number of mel bands.")
@click.option("--min-hz", type=float, help="The lower edge of the lowest mel band, in Hz.")
@click.option(
    "--max-hz", type=float, help="The upper edge of the highest mel band, in Hz.  [default: half the sample rate]"
)
@click.option(
    "--mel-scale", type=click.Choice(["htk", "slaney"]), help="The formula by which the mel bands are spaced."
)
@click.option(
    "--area-norm/--no-area-norm", default=None, help="Whether to scale each mel filter so that all have the same area."
)
@click.option("--min-db", type=float, help="Spectrogram values below this many dB are raised to it.")
@click.option("--max-db", type=float, help="Spectrogram values above this many dB are lowered to it.")
@click.option(
    "--frames-first", is_flag=True, help="The network's input is frames by bands, instead of bands by frames."
)
@click.option(
    "--repeat-channels", is_flag=True, help="The network's input has three channels, each with the same spectrogram."
)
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
    """Turn your own ONNX classifier into a model file.

    SOURCE is a plain ONNX network that classifies log-Mel spectrograms. The options say how those spectrograms were
    computed when the network was trained.
    """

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

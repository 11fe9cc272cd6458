import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_uatr.cli import options
from edge_uatr.errors import UatrError

if TYPE_CHECKING:
    from edge_uatr.broker import Broker
    from edge_uatr.core.manifest import Manifest
    from edge_uatr.core.messages import Action


@click.group("model")
def command() -> None:
    """Look at, make and swap model files."""


def describe_scores(manifest: "Manifest") -> Iterator[str]:
    if scores := manifest.scores:
        yield "On recordings left out of training, with 95 % intervals:"
    for name, score in scores.items():
        yield f"  {name.replace('_', ' '):<20} {score}"
    if scores and manifest.provenance.teachers:
        yield "If its teachers were trained on those recordings, these scores flatter it."


@command.command()
@click.argument("model", metavar="M")
@click.option("--json", "as_json", is_flag=True, help="The whole manifest, with the file's size and hash.")
def info(model: str, as_json: bool) -> None:
    """Test a model, and say what it is."""
    import msgspec

    from edge_uatr import modelfile

    loaded = modelfile.load(model)
    manifest, made = loaded.manifest, loaded.manifest.provenance
    if as_json:
        facts = {
            "id": loaded.id,
            "path": str(modelfile.locate(model)),
            "sha256": loaded.sha256,
            "size_bytes": loaded.size_bytes,
        }
        click.echo(msgspec.json.encode(facts | msgspec.to_builtins(manifest)))
        return
    front = manifest.front_end
    rows = {
        "model": f"{loaded.id}, {loaded.size_bytes / 1000:.0f} kB, format {manifest.format_version}",
        "self-test": "passed",
        "labels": ", ".join(manifest.labels),
        "background": manifest.background or "none: it calls everything a ship, and makes no passages",
        "window": f"{front.window_s:g} s at {front.sample_rate} Hz",
        "takes audio": f"sampled at {manifest.min_sample_rate} Hz or more",
        "front end": f"{front.n_mels} mel bands from {front.min_hz:g} to {front.max_hz:g} Hz by {front.frames} frames",
        "gain": "makes no difference" if front.level_band_hz else "changes its answers",
        "names a type": f"from a probability of {manifest.calibration.name_type_above:g}",
        "network": made.architecture and f"{made.architecture}, {made.parameters:,} parameters, {made.macs:,} MACs",
        "training": made.recipe
        and f"{made.recipe} recipe, {made.epochs} epochs, {sum(e.part == 'train' for e in made.split)} recordings",
        "teachers": ", ".join(made.teachers),
        "started from": made.started_from,
        "made by": made.made_by,
    }
    for line in (*(f"{name:<13} {value}" for name, value in rows.items() if value), *describe_scores(manifest)):
        click.echo(line)


@command.command()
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
def wrap(
    source: Path, out: Path, labels: str, background: str | None, paper: str, frames_first: bool, **changes: Any
) -> None:
    """Make a model file from a plain ONNX classifier of log-Mel spectrograms."""
    import msgspec

    from edge_uatr import modelfile
    from edge_uatr.core.manifest import BACKGROUND, PAPER_FRONT_ENDS, FrontEndSettings
    from edge_uatr.files import write_atomically
    from edge_uatr.lab import wrap

    given = {name: value for name, value in changes.items() if value is not None}
    settings = msgspec.to_builtins(PAPER_FRONT_ENDS[paper]) | given
    try:
        front_end = msgspec.convert(
            settings | {"max_hz": given.get("max_hz", settings["sample_rate"] / 2)}, FrontEndSettings
        )
    except msgspec.ValidationError as error:
        raise UatrError(f"this front end cannot work: {error}.") from error
    if out.exists() and source.exists() and out.samefile(source):
        raise UatrError("--out would overwrite the source. Choose another name.")
    names = tuple(label.strip() for label in labels.split(","))
    background = background or next((name for name in names if name.lower() == BACKGROUND), None)
    content = wrap.wrap(source, out.stem[:64], names, background, front_end, frames_first=frames_first)
    model = modelfile.parse(content, str(source))
    write_atomically(options.writable(out), content)
    click.echo(f"Wrote {out}: {model.id}.")


def _on_nodes(function: options.Command) -> options.Command:
    for option in (
        click.option(
            "--wait",
            type=options.Between(1),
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


@command.command()
@click.argument("model", metavar="M")
@_on_nodes
def install(model: str, **where: Any) -> None:
    """Check a model and put it into service, here or on nodes at sea."""
    from edge_uatr import modelfile

    _swap("install", modelfile.locate(model), **where)


@command.command()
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
    from edge_uatr import config, modelfile
    from edge_uatr.fleet.push import push
    from edge_uatr.node.modelstore import ModelStore
    from edge_uatr.node.vet import vet

    local = config.load(config_path) if config_path else None
    if nodes:
        content = modelfile.read_bytes(path) if path else None
        if content is not None:
            vet(content, str(path), overlap=0)
        failed = False
        for node, ok, detail in push(
            options.required(broker or (local.mqtt if local else None)), nodes, action, content, wait
        ):
            click.echo(f"{node}: {'ok' if ok else 'FAILED'}: {detail}")
            failed |= not ok
        sys.exit(int(failed))
    if not local:
        raise click.UsageError("Give --config for the node on this machine, or --node and --broker for nodes at sea.")
    store = ModelStore(local)
    source = path or store.previous()
    content = modelfile.read_bytes(source)
    model = vet(content, str(source), local.overlap)
    store.choose(content, "swapped" if path else "rolled_back", f"by `model {action}`")
    click.echo(f"{model.id} passed its checks. {local.node} takes it within 10 s, or when it next starts.")

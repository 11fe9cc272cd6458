from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from edge_uatr.core.manifest import Manifest


def describe_scores(manifest: Manifest) -> Iterator[str]:
    """Yield lines of text that give the scores saved in a model."""
    if scores := manifest.scores:
        yield "On recordings left out of training, with 95 % intervals:"
    for name, score in scores.items():
        yield f"  {name.replace('_', ' '):<20} {score}"
    if scores and manifest.provenance.teachers:
        yield "If its teachers were trained on those recordings, these scores flatter it."


def describe_waters(manifest: Manifest) -> str:
    """Say at which sites the model names which ship types. The text has no final full stop."""
    if manifest.waters is None:
        return "not recorded, so it names types everywhere, rightly or not"
    known = "; ".join(f"{site.site or 'its own site'} ({', '.join(site.types)})" for site in manifest.waters)
    withheld = f"{known}. Elsewhere types are withheld" if known else "none, so all types are withheld"
    return f"{withheld}, and a ship is `vessel`. To get types at another site, fine-tune on it with `train --from`"


@click.command("info")
@click.argument("model", metavar="M")
@click.option(
    "--json", "as_json", is_flag=True, help="Print the model's whole manifest as JSON, with the file's size and hash."
)
def command(model: str, as_json: bool) -> None:
    """Run a model's self-test, and describe the model.

    M is a shipped model's name or a model file.
    """
    import msgspec

    from edge_uatr.model import modelfile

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
    for_window, for_passage = (manifest.calibration.threshold(is_pooled) for is_pooled in (False, True))
    rows = {
        "model": f"{loaded.id}, {loaded.size_bytes / 1000:.0f} kB, format {manifest.format_version}",
        "self-test": "passed",
        "labels": ", ".join(manifest.labels),
        "background": manifest.background or "none: it calls everything a ship, and makes no passages",
        "window": f"{front.window_s:g} s at {front.sample_rate} Hz",
        "takes audio": f"sampled at {manifest.min_sample_rate} Hz or more",
        "front end": f"{front.n_mels} mel bands from {front.min_hz:g} to {front.max_hz:g} Hz by {front.frames} frames",
        "gain": "makes no difference" if front.level_band_hz else "changes its answers",
        "names a type": f"from a probability of {for_window:g}, or {for_passage:g} for a passage",
        "known waters": describe_waters(manifest),
        "network": made.architecture and f"{made.architecture}, {made.parameters:,} parameters, {made.macs:,} MACs",
        "training": made.recipe
        and f"{made.recipe} recipe, {made.epochs} epochs, {sum(e.part == 'train' for e in made.split)} recordings",
        "teachers": ", ".join(made.teachers),
        "started from": made.started_from,
        "made by": made.made_by,
    }
    for line in (*(f"{name:<13} {value}" for name, value in rows.items() if value), *describe_scores(manifest)):
        click.echo(line)

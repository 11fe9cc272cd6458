import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options
from edge_uatr.common import defaults

if TYPE_CHECKING:
    from edge_uatr.evaluation.evaluate import Subset

log = logging.getLogger(__name__)


@click.command("evaluate")
@click.argument("models", metavar="M...", nargs=-1, required=True)
@click.argument("data", type=options.PATH)
@click.option(
    "--split",
    type=click.Choice(["all", "left-out", "validation", "test"]),
    default="all",
    help="Which recordings to score. left-out takes those that no given model was trained on. validation and "
    "test take that part of the split that is saved in the model, or else of the data's own split.",
)
@options.channel
@click.option(
    "--quick",
    is_flag=True,
    help="Skip the slow tests: changed audio (gain, filters, noise) and passages in a simulated sea.",
)
@click.option(
    "--scene-hours",
    type=options.Between(0, 1000),
    default=defaults.SCENE_HOURS,
    help="How many hours of sea to simulate for scoring passages. Under 3 hours holds few ships.",
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="The random seed for the simulated sea.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each model, instead of tables.")
@click.option(
    "--report",
    "page_path",
    type=options.OUT,
    metavar="FILE.html",
    help="Also write an HTML report with charts to this file.",
)
def command(
    models: tuple[str, ...],
    data: Path,
    split: Subset,
    channel: int,
    quick: bool,
    scene_hours: float,
    seed: int,
    as_json: bool,
    page_path: Path | None,
) -> None:
    """Score one or more models on labelled recordings.

    Each M is a shipped model's name or a model file. DATA is a CSV, or a folder with one folder for each class.
    """
    import msgspec

    from edge_uatr.common.files import as_text
    from edge_uatr.data import dataset
    from edge_uatr.evaluation.evaluate import evaluate, left_out, select
    from edge_uatr.evaluation.report import tables
    from edge_uatr.model.classifier import Classifier

    if page_path:
        from edge_uatr.evaluation.report import charts, page

        options.writable(page_path)
    classifiers, entries = list(map(Classifier.load, models)), []
    chosen = select(classifiers, dataset.read(data, channel=channel), split)
    for classifier in classifiers:
        evaluation = evaluate([(classifier, chosen)], quick, scene_hours=scene_hours, seed=seed)
        entries.append((classifier, chosen, evaluation))
        for caveat in evaluation.caveats:
            log.warning("%s", caveat)
        if evaluation.trained_on:
            others = "--split left-out scores only those that no model here was trained on."
            log.warning(
                "%s",
                others if left_out(classifiers, chosen) else "Give other data, which no model here was trained on.",
            )
        if as_json:
            click.echo(msgspec.json.encode(evaluation))
        else:
            click.echo("\n\n".join([f"# {evaluation.model}", *map(tables.markdown, tables.tables(evaluation))]) + "\n")
    if page_path:
        page_path.write_text(page.report([charts.Evaluated(*entry) for entry in entries], as_text(data)), "utf-8")
        log.info("Wrote %s.", page_path)

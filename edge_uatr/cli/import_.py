import logging
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options
from edge_uatr.common.errors import UatrError

if TYPE_CHECKING:
    from edge_uatr.audio.start_time import Dating
    from edge_uatr.core.levels import Response

OUTBOX = "outbox.db"
"""A folder that holds a file of this name is taken to be a node's state_dir."""

log = logging.getLogger(__name__)


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.PATH)
@options.history
@click.option("--node", required=True, metavar="NAME", help="The name of the buoy or station that made the recordings.")
@options.position
@options.model
@options.channel
@options.calibration
@options.dating
@options.jobs
def command(
    paths: tuple[Path, ...],
    db: Path,
    node: str,
    position: tuple[float, float] | None,
    model: str,
    channel: int,
    full_scale_db: float | None,
    response_db: Response,
    dating: Dating,
    jobs: int | None,
) -> None:
    """Add recordings, or a recovered buoy's data, to the fleet's history.

    Each PATH is an audio file, a folder of them, or a buoy's state_dir. The fleet may be running. Only what the history
    lacks is added, so an interrupted import resumes when you run it again. If a file cannot be used, it is reported,
    the others are still imported, and the exit status is 1.
    """
    import sqlite3

    from rich.console import Console
    from rich.progress import Progress

    from edge_uatr.audio import folders
    from edge_uatr.audio.joining import Collection
    from edge_uatr.audio.survey import Reading
    from edge_uatr.common import heap
    from edge_uatr.core.messages import Hydrophone
    from edge_uatr.fleet.history.store import FleetHistory
    from edge_uatr.fleet.importing.importer import Importer
    from edge_uatr.model.classifier import Classifier
    from edge_uatr.node.link.storage.outbox_file import recovered

    heap.keep_freed()
    classifier, state_dirs = Classifier.load(model), [path for path in paths if (path / OUTBOX).is_file()]
    options.warn(classifier.model.caveat)
    with_audio = [path for path in paths if path not in state_dirs or any(folders.find(path))]
    collection = Collection(folders.expand(with_audio), Reading(dating, channel), jobs)
    hydrophone = Hydrophone(None, full_scale_db, dict(response_db) or None)
    try:
        with closing(FleetHistory(options.writable(db), is_guest=True)) as history:
            importer = Importer(history, options.node_name(node), position, hydrophone)
            for state_dir in state_dirs:
                if others := importer.recover(recovered(state_dir / OUTBOX)):
                    raise UatrError(
                        f"{state_dir} is the state of {', '.join(sorted(others))}. Give that name as --node."
                    )
            importer.prepare(collection)
            with Progress(console=Console(stderr=True), transient=True) as bar:
                task = bar.add_task("importing", total=collection.duration_s)
                importer.run(collection, classifier, jobs, lambda done_s: bar.update(task, completed=done_s))
    except sqlite3.Error as error:
        raise UatrError(f"cannot write to {db}: {error}. Run the import again to resume.") from error
    done = importer.done
    click.echo(f"Added {done.added_s / 3600:.1f} hours and {done.passages} passages to {node} in {db}.")
    if done.held_s > 0.02 * (done.held_s + done.added_s):
        click.echo(f"{done.held_s / 3600:.1f} hours of the audio were there already.")
    if state_dirs:
        click.echo(f"{done.messages} messages from the outbox were new.")
    if not (position or state_dirs):
        log.info(
            "Without --position, these passages can be checked against AIS only if "
            "the history knows the node's position."
        )
    sys.exit(1 if collection.failures else 0)

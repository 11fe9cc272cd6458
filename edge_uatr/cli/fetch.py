import io
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_uatr.cli import options

if TYPE_CHECKING:
    from edge_uatr.mqtt.broker import Broker


def _time(_: click.Context, __: click.Parameter, text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("give a date and a time, like 2027-03-01T02:13 or 2027-03-01T03:13+01:00") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@click.command("fetch")
@click.option(
    "--node",
    metavar="NAME",
    required=True,
    help="The node to fetch from. Its config needs `recording` and `commands: true`.",
)
@click.option(
    "--at",
    metavar="TIME",
    required=True,
    callback=_time,
    help="When the audio should begin, like 2027-03-01T02:13. The time is in UTC unless it has an offset.",
)
@click.option("--seconds", type=options.Between(1, 300), default=60.0, help="How many seconds of audio to fetch.")
@click.option("--out", type=options.OUT, required=True, help="The file to write, NAME.flac or NAME.wav.")
@options.broker
@options.wait
def command(node: str, at: datetime, seconds: float, out: Path, broker: Broker | None, wait: float) -> None:
    """Download some of the audio that a node has recorded.

    The audio comes over MQTT, sampled at up to 16 kHz, and at the level at which it was recorded. If the node has no
    audio from that time, it says which times it has. The exit status is 3 if the node does not answer.
    """
    from rich.console import Console
    from rich.progress import Progress

    from edge_uatr.common.files import keep_copy, write_atomically
    from edge_uatr.fleet.commands.fetch import NoAnswerError, fetch

    if out.suffix.lower() not in (".flac", ".wav"):
        raise click.UsageError("--out must end in .flac or .wav.")
    options.writable(out)
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(f"Fetching from {options.node_name(node)}", total=None)

        def report(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        try:
            flac, detail = fetch(options.required(broker), node, at, seconds, wait, report)
        except NoAnswerError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(options.NO_ANSWER)
    content = _as_wav(flac) if out.suffix.lower() == ".wav" else flac
    if earlier := keep_copy(out, unless=content):
        click.echo(f"The earlier {out} is kept as {earlier}.")
    write_atomically(out, content)
    click.echo(f"Wrote {out}: {detail}")


def _as_wav(flac: bytes) -> bytes:
    import soundfile

    with (
        soundfile.SoundFile(io.BytesIO(flac)) as source,
        soundfile.SoundFile(content := io.BytesIO(), "w", source.samplerate, 1, "PCM_24", format="WAV") as wav,
    ):
        wav.date = source.date
        wav.write(source.read(dtype="int32"))
    return content.getvalue()

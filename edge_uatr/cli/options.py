"""Options that several commands share."""

import functools
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from edge_uatr.common import defaults
from edge_uatr.common.errors import UatrError

if TYPE_CHECKING:
    from edge_uatr.core.levels import Response
    from edge_uatr.mqtt.broker import Broker


class Between(click.FloatRange):
    """A number within a range. Click's own `FloatRange` lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a number.", param, ctx)


PATH = click.Path(path_type=Path, readable=False)
OUT = click.Path(path_type=Path, dir_okay=False)

model = click.option(
    "--model", default=defaults.MODEL, metavar="M", help="The model to use: a shipped model's name, or a model file."
)
config = click.option("--config", "config_path", type=PATH, required=True, help="The node's config file, node.yaml.")
channel = click.option(
    "--channel", type=click.IntRange(1), default=1, help="Which channel of the audio to use, counted from 1."
)


def _position(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        latitude, longitude = map(float, text.split(","))
        if abs(latitude) <= 90 and abs(longitude) <= 180:
            return latitude, longitude
    except ValueError:
        pass
    raise click.BadParameter("give the latitude and then the longitude in degrees, like 49.04,-123.43")


position = click.option(
    "--position",
    metavar="LAT,LON",
    callback=_position,
    help="The hydrophone's latitude and longitude in degrees, like 49.04,-123.43.",
)
jobs = click.option(
    "--jobs", type=click.IntRange(1, 1024), help="How many processes to run at once.  [default: one for each core]"
)
history = click.option("--db", type=OUT, default="fleet.db", help="The fleet's history database.")
wait = click.option(
    "--wait",
    type=Between(1, 30 * 86_400),
    default=120.0,
    help="How many seconds to wait for each answer from a node. After that, the request expires.",
)
NO_ANSWER = 3
"""A command exits with this status when a node has not answered in time."""


def is_given(name: str) -> bool:
    """Whether the user typed this option, rather than leaving it at its default."""
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


Command = Callable[..., None]


def dating(command: Command) -> Command:
    """Add --timezone and --time-pattern to a command, which receives them as one argument, `dating`."""

    @click.option(
        "--timezone",
        help="The time zone of recordings whose time stamps name none, like +02:00 or Europe/Oslo.  [default: UTC]",
    )
    @click.option(
        "--time-pattern",
        metavar="PATTERN",
        help="How the start time is written in the file names, as a strptime pattern like %d.%m.%Y_%H%M%S.",
    )
    @functools.wraps(command)
    def with_dating(timezone: str | None, time_pattern: str | None, **others: Any) -> None:
        from edge_uatr.audio.start_time import Dating
        from edge_uatr.audio.time_zones import time_zone

        command(dating=Dating(time_zone(timezone) if timezone else None, time_pattern), **others)

    return with_dating


def _response(_: click.Context, __: click.Parameter, text: str | None) -> Response:
    if not text:
        return ()
    import msgspec

    from edge_uatr.core.messages import Hydrophone

    try:
        pairs = [pair.split(":") for pair in text.split(",")]
        by_hz = {float(hz): float(db) for hz, db in pairs}
        if len(by_hz) == len(pairs):
            return msgspec.convert({"response_db": by_hz}, Hydrophone).scale.response_db
    except ValueError:
        pass
    raise click.BadParameter("give each frequency once, with up to 40 dB either way, like 63:-6,125:-2.5,1000:0")


def calibration(command: Command) -> Command:
    """Add --full-scale-db and --response-db to a command."""
    full_scale = click.option(
        "--full-scale-db",
        type=Between(60, 280),
        help="The sound level that gives a full-scale sample, in dB re 1 uPa. Without it, levels are in dBFS.",
    )
    response = click.option(
        "--response-db",
        metavar="HZ:DB,...",
        callback=_response,
        help="How many dB more or less sensitive the hydrophone is at some frequencies, like 63:-6,1000:0. Sound "
        "levels are corrected for this.",
    )
    return full_scale(response(command))


def broker(command: Command) -> Command:
    """Add the broker's options to a command, which receives them as one argument, `broker`: None without --broker."""

    @click.option(
        "--broker",
        "url",
        metavar="URL",
        help="The MQTT broker's address: mqtts://HOST:PORT, or mqtt://HOST:PORT without TLS.",
    )
    @click.option("--username", help="The user name for logging in to the broker.")
    @click.option(
        "--password-file", metavar="FILE", help="A file that holds the password for logging in to the broker."
    )
    @click.option(
        "--ca-file",
        metavar="FILE",
        help="A file with the certificate authorities that may sign the broker's TLS certificate.",
    )
    @click.option("--cert-file", metavar="FILE", help="A TLS client certificate to present to the broker.")
    @click.option("--key-file", metavar="FILE", help="The private key of the certificate in --cert-file.")
    @click.option(
        "--client-id",
        metavar="ID",
        help="The MQTT client id, for a broker that grants rights by id. `fleet` appends a word to it for each of "
        "its connections.",
    )
    @click.option(
        "--password-in-clear",
        is_flag=True,
        help="Allow sending the password without TLS to a broker on another machine.",
    )
    @functools.wraps(command)
    def with_broker(**values: Any) -> None:
        from edge_uatr.mqtt.broker import Broker

        settings = {name: values.pop(name) for name in Broker.__struct_fields__ if name in values}
        try:
            chosen = Broker(**settings) if settings["url"] else None
        except ValueError as error:
            raise UatrError(f"{error}.") from None
        command(broker=chosen, **values)

    return with_broker


def node_name(name: str) -> str:
    """Return the name unchanged, or raise `UatrError` if a node cannot have that name."""
    from edge_uatr.core.messages import check_node_name

    try:
        check_node_name(name)
    except ValueError as error:
        raise UatrError(f"{error}.") from None
    return name


def required(chosen: Broker | None) -> Broker:
    """Return the broker, or raise a usage error if --broker was not given."""
    if not chosen:
        raise click.UsageError("Missing option '--broker'.")
    return chosen


def writable(path: Path) -> Path:
    """Create an output file's folder now, so that a mistake in the path shows before the work and not after."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def warn(caveat: str | None) -> None:
    if caveat:
        logging.getLogger(__name__).warning("%s", caveat)

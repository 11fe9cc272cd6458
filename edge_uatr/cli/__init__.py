"""The command line. Each command imports what it needs when it runs, so that all of them start quickly."""

import importlib
import io
import keyword
import logging
import os
import sys
from contextlib import suppress

import click

from edge_uatr import __version__
from edge_uatr.common.errors import UatrError

COMMANDS = (
    "backup",
    "bench",
    "check",
    "classify",
    "demo",
    "evaluate",
    "explain",
    "fetch",
    "fleet",
    "forget-ais",
    "import",
    "label",
    "model",
    "run",
    "train",
)
EXTRAS = {
    "train": {"jinja2", "matplotlib", "onnx", "pyais", "safetensors", "scipy", "sklearn", "torch"},
    "fleet": {"amqtt", "apprise", "jinja2", "PIL", "pyais", "prometheus_client", "starlette", "uvicorn"},
}
"""These are the modules that each optional extra installs, so that a failed import can name the extra to install."""


class _Commands(click.Group):
    """A group whose commands are imported on demand. Each is the `command` in the module of the same name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # An unknown name loads every command, so that click can suggest a similar one.
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            module = name.replace("-", "_") + "_" * keyword.iskeyword(name)
            self.add_command(importlib.import_module(f"{__name__}.{module}").command)
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(__version__, prog_name="edge-uatr")
@click.option("--debug", is_flag=True, help="Also log why each passage starts and ends.")
def cli(debug: bool) -> None:
    """Classify ships from a hydrophone, and report them over MQTT."""
    if debug:
        logging.getLogger("edge_uatr").setLevel(logging.DEBUG)


class _Handler(logging.Handler):
    """Prints log records to standard error, with the level in front of warnings and errors."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        # `sys.stderr` is looked up each time, because a running progress bar replaces it.
        with suppress(OSError):  # A log on a full disk must not stop a node.
            print(prefix + self.format(record), file=sys.stderr, flush=True)


def main() -> None:
    # Our matrices are small: BLAS threads would only spin, and drain a buoy's battery.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("edge_uatr")
    log.addHandler(_Handler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        cli(prog_name="edge-uatr")
    except UatrError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")
    except ModuleNotFoundError as error:
        # Some modules are in both extras. For those, `fleet` and `demo` suggest "fleet", and other commands "train".
        for extra, modules in sorted(EXTRAS.items(), reverse=not {"fleet", "demo"} & set(sys.argv[1:3])):
            if str(error.name).partition(".")[0] in modules:
                sys.exit(
                    f'error: this needs the "{extra}" extra, edge-uatr[{extra}]. '
                    f'In the project\'s folder, run: pip install ".[{extra}]"'
                )
        raise

import os
import signal
import sys
from pathlib import Path

import click

from edge_uatr.cli import options


@click.command("run")
@options.config
def command(config_path: Path) -> None:
    """Run a node: classify live audio and report over MQTT.

    The audio comes from a sound card or a file, as the config says. SIGTERM stops the node cleanly. SIGHUP makes the
    node load the configured model again, and log which changed config keys need a restart.
    """
    # Signals that arrive while the daemon is being imported and built are kept, and raised again afterwards.
    early_signals: list[int] = []
    flags = {signal.SIGTERM: "stopping", signal.SIGINT: "stopping", signal.SIGHUP: "reloading"}
    for number in flags:
        signal.signal(number, lambda number, _: early_signals.append(number))

    from edge_uatr.node import config_file
    from edge_uatr.node.clock import Clock
    from edge_uatr.node.daemon import Daemon

    daemon = Daemon(config_file.load(config_path), Clock(), path=config_path)
    for number in flags:
        signal.signal(number, lambda number, _: setattr(daemon, flags[signal.Signals(number)], True))
    for missed in early_signals:
        signal.raise_signal(missed)
    daemon.run()
    if daemon.restarting and not daemon.stopping:
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])

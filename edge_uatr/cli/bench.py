import logging
import time

import click

from edge_uatr import defaults
from edge_uatr.cli import options

PAPER_MS = 6.05
PACE_S = 3.0

log = logging.getLogger(__name__)


@click.command("bench")
@click.option("--model", "models", metavar="M", multiple=True, help="Repeat it for more.  [default: the shipped ones]")
@click.option(
    "--seconds", type=options.Between(PACE_S, 86_400), default=15.0, help="How long to run at the node's pace."
)
@click.option(
    "--cpu-power-w",
    type=options.Between(0.01, 1000),
    default=defaults.CPU_POWER_W,
    help="P_cpu in the energy estimate.",
)
@click.option("--json", "as_json", is_flag=True)
def command(models: tuple[str, ...], seconds: float, cpu_power_w: float, as_json: bool) -> None:
    """Measure this machine's latency and energy for a window of 48 kHz audio.

    Warm is in a loop. Paced is one window every 3 s, as on a node, where the caches go cold in between.
    """
    import msgspec

    from edge_uatr import modelfile
    from edge_uatr.classifier import Classifier
    from edge_uatr.lab.timing import Stopwatch
    from edge_uatr.node import power
    from edge_uatr.stream import energy_uwh

    watches = {each.model.id: Stopwatch(each) for each in map(Classifier.load, models or modelfile.shipped_names())}
    warm = {name: watch.warm() for name, watch in watches.items()}
    log.info("Running at the node's pace for %g s.", seconds)
    watts = []
    for _ in range(int(seconds // PACE_S)):
        for watch in watches.values():
            time.sleep(PACE_S / len(watches))
            watch.window()
        watts.append(power.power_w())
    paced = {name: watch.read() for name, watch in watches.items()}
    power_w = round(sum(known) / len(known), 2) if (known := [each for each in watts if each is not None]) else None
    energy = {name: round(energy_uwh(latency.median_ms, cpu_power_w), 2) for name, latency in paced.items()}

    if as_json:
        results = [
            {"model": name, "warm": warm[name], "paced": paced[name], "energy_uwh": energy[name]} for name in watches
        ]
        click.echo(msgspec.json.encode({"models": results, "measured_power_w": power_w, "paper_latency_ms": PAPER_MS}))
        return
    click.echo(f"{'':<26}{'warm median':>13}{'p99':>10}{'paced median':>14}{'p99':>10}{'energy (est.)':>15}")
    for name in watches:
        cells = (
            f"{each.median_ms:{width}.2f} ms{each.p99_ms:7.2f} ms"
            for each, width in ((warm[name], 10), (paced[name], 11))
        )
        click.echo(f"{name:<26}{''.join(cells)}{energy[name]:11.2f} uWh")
    click.echo(f"{'the paper, on a Pi 5':<26}{PAPER_MS:10.2f} ms{energy_uwh(PAPER_MS):45.2f} uWh")
    click.echo(f"The paper times its network alone; ours is the whole window. Paced: {len(watts)} windows each.")
    click.echo(
        f"Measured power: {power_w} W." if power_w is not None else "Measured power: this machine has no sensor for it."
    )

import click

from edge_uatr.cli import options
from edge_uatr.common import defaults


@click.command("bench")
@click.option(
    "--model",
    "models",
    metavar="M",
    multiple=True,
    help="A model to measure: a shipped model's name, or a model file. Repeatable.  [default: all shipped models]",
)
@click.option(
    "--seconds",
    type=options.Between(defaults.BENCH_PACE_S, 86_400),
    default=15.0,
    help="How many seconds the paced measurement lasts.",
)
@click.option(
    "--cpu-power-w",
    type=options.Between(0.01, 1000),
    default=defaults.CPU_POWER_W,
    help="The processor's power in watts. The energy is estimated as 0.9 x this power x the latency.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def command(models: tuple[str, ...], seconds: float, cpu_power_w: float, as_json: bool) -> None:
    """Measure how fast models run on this machine.

    It times one window of 48 kHz audio, and estimates the energy for that window. The warm figures come from a tight
    loop. The paced figures come from one window every 3 s, as on a node, where the processor's caches go cold in
    between.
    """
    import msgspec

    from edge_uatr.core.messages.builder import energy_uwh
    from edge_uatr.model import modelfile
    from edge_uatr.model.classifier import Classifier
    from edge_uatr.node.bench import bench

    result = bench([Classifier.load(name) for name in models or modelfile.shipped_names()], seconds, cpu_power_w)
    if as_json:
        click.echo(msgspec.json.encode(result))
        return
    click.echo(f"{'':<26}{'warm median':>13}{'p99':>10}{'paced median':>14}{'p99':>10}{'energy (est.)':>15}")
    for cost in result.models:
        warm = f"{cost.warm.median_ms:10.2f} ms{cost.warm.p99_ms:7.2f} ms"
        paced = f"{cost.paced.median_ms:11.2f} ms{cost.paced.p99_ms:7.2f} ms"
        click.echo(f"{cost.model:<26}{warm}{paced}{cost.energy_uwh:11.2f} uWh")
    paper_ms, power_w = result.paper_latency_ms, result.measured_power_w
    click.echo(f"{'the paper, on a Pi 5':<26}{paper_ms:10.2f} ms{energy_uwh(paper_ms):45.2f} uWh")
    count = result.models[0].paced.windows
    click.echo("The paper times its network alone; the other rows time all of the work on a window.")
    click.echo(f"The paced figures are from {count} windows for each model.")
    click.echo("The energy is an estimate for one window, and leaves out the idle board.")
    click.echo("Measured power: " + ("this machine has no sensor for it." if power_w is None else f"{power_w} W."))

"""Measuring the time and energy that a window costs on this machine, both in a tight loop and at a node's pace."""

import logging
import statistics
import time
from collections.abc import Sequence

from msgspec import Struct

from edge_uatr.common.defaults import BENCH_PACE_S
from edge_uatr.core.messages.builder import energy_uwh
from edge_uatr.model.classifier import Classifier
from edge_uatr.model.timing import Latency, Stopwatch
from edge_uatr.node.health import board

log = logging.getLogger(__name__)


class ModelCost(Struct):
    """One model's latency, and the estimate of its energy at the node's pace."""

    model: str
    warm: Latency
    """The latency when windows follow each other without a pause, so that the caches stay warm."""
    paced: Latency
    """The latency when windows come as far apart as they do on a node."""
    energy_uwh: float


class Bench(Struct):
    """The result of `bench`."""

    models: list[ModelCost]
    measured_power_w: float | None
    """The board's mean power during the paced run, if the board has a sensor for it."""
    paper_latency_ms: float = 6.05
    """The latency that the paper reports, for comparison."""


def bench(classifiers: Sequence[Classifier], seconds: float, cpu_power_w: float) -> Bench:
    """Time each model in a tight loop, and then all of them in turn at a node's pace for `seconds`."""
    watches = {classifier.model.id: Stopwatch(classifier) for classifier in classifiers}
    warm = {name: watch.warm() for name, watch in watches.items()}
    log.info("Running at the node's pace for %g s.", seconds)
    watts = []
    for _ in range(int(seconds // BENCH_PACE_S)):
        for watch in watches.values():
            time.sleep(BENCH_PACE_S / len(watches))
            watch.window()
        if (power_w := board.supply().watts or board.rails_w()) is not None:
            watts.append(power_w)
    costs = []
    for name, watch in watches.items():
        paced = watch.read()
        costs.append(ModelCost(name, warm[name], paced, round(energy_uwh(paced.median_ms, cpu_power_w), 2)))
    return Bench(costs, round(statistics.mean(watts), 2) if watts else None)

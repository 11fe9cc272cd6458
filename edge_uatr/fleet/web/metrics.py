"""The fleet's metrics, which Prometheus scrapes from /metrics."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edge_uatr.core.levels import SHIPPING_BANDS
from edge_uatr.core.messages import Health, Passage, decoded
from edge_uatr.fleet.history import metadata
from edge_uatr.fleet.history.passages import counting, finding
from edge_uatr.fleet.views.nodes import ALL_PROBLEMS, nodes
from edge_uatr.fleet.views.passages import possible_labels
from edge_uatr.fleet.web.state import FleetState

GAUGES: dict[str, tuple[str, Callable[[Health], float | None]]] = {
    "cpu_ratio": ("Share of one core that the daemon uses.", lambda h: h.cpu_percent / 100),
    "memory_bytes": ("The daemon's resident memory.", lambda h: h.memory_mb * 1e6),
    "disk_free_bytes": ("Free space for the node's state.", lambda h: h.disk_free_mb and h.disk_free_mb * 1e6),
    "temperature_celsius": ("The board's hottest sensor.", lambda h: h.temperature_c),
    "power_watts": ("The board's measured draw.", lambda h: h.measured_power_w),
    "supply_volts": ("The supply's voltage.", lambda h: h.supply_v),
    "battery_charge_ratio": ("The battery's charge.", lambda h: h.charge_percent and h.charge_percent / 100),
    "energy_day_joules": ("Measured use in the last 24 hours.", lambda h: h.used_wh and h.used_wh * 3600),
    "outbox_messages": ("Messages waiting for the broker.", lambda h: h.outbox.waiting if h.outbox else None),
    "link_day_bytes": ("Traffic in the last 24 hours.", lambda h: h.outbox.link_bytes if h.outbox else None),
    "clock_synced": ("1 if the node's clock is synchronised.", lambda h: h.clock_synced),
}
"""Each of these gauges has a help text, and a function that reads its value from a node's health message."""


class FleetCollector(Collector):
    """A Prometheus collector that reads the history anew for each scrape."""

    def __init__(self, state: FleetState) -> None:
        self._state = state

    def collect(self) -> Iterator[Metric]:
        state = self._state
        active = [node for node in state.history.read(lambda db: nodes(db, state.heard_until())) if node.is_live]
        passage_counts = state.history.read(counting.ended_by_node_and_label)
        recent = state.history.read(partial(_lately_without_ais, now=state.heard_until()))
        notices = state.history.read(partial(metadata.notices_since, time=state.heard_until() - 86_400))

        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"uatr_{name}", text, labels=["node", *labels])

        def counter(name: str, text: str, label: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"uatr_{name}", text, labels=["node", label])

        up = gauge("node_up", "1 unless the node is silent.")
        seen = gauge("node_last_seen_timestamp_seconds", "When the node was last heard from.")
        problem = gauge("node_problem", "1 while the node has this problem.", "problem")
        model = gauge("model_info", "The model in service.", "model")
        latency = gauge("window_latency_seconds", "Measured time for a window.")
        energy = gauge("window_energy_joules", "Estimated energy for one window, without the idle board.")
        level = gauge("sound_level_decibels", "Median one-second level.", "band", "unit")
        audio = counter("audio_seconds", "Audio since the daemon started.", "fate")
        lost = counter("messages_lost", "Messages shed or refused since the daemon started.", "fate")
        passages = counter("passages", "Passages that have ended.", "label")
        missing = gauge("passages_missing", "Passages that the node sent, and that have not arrived.")
        no_ais = gauge("passages_without_ais", "Passages of the last hour that no AIS ship fits.")
        plain = {name: gauge(name, text) for name, (text, _) in GAUGES.items()}

        # Prometheus sees an increase only in a series that was there before, so each type starts at 0.
        labels = state.history.read(possible_labels)
        counts = {(node.name, label): 0 for node in active for label in labels}
        names = {node.name for node in active}
        for (name, label), count in (counts | passage_counts).items():
            if name in names:
                passages.add_metric([name, label], count)
        for node in active:
            missing.add_metric([node.name], node.missing)
            no_ais.add_metric([node.name], recent.get(node.name, 0))
            up.add_metric([node.name], "silent" not in node.problems)
            seen.add_metric([node.name], node.seen)
            for name in ALL_PROBLEMS:
                problem.add_metric([node.name, name], name in node.problems)
            if node.model:
                model.add_metric([node.name, node.model], 1)
            if (cost := node.cost) and cost.latency_ms is not None and cost.energy_uwh is not None:
                latency.add_metric([node.name], cost.latency_ms / 1000)
                energy.add_metric([node.name], cost.energy_uwh * 0.0036)
            if not (health := node.health):
                continue
            for name, (_, read) in GAUGES.items():
                if (value := read(health)) is not None:
                    plain[name].add_metric([node.name], value)
            for fate in ("heard", "fault", "lost"):
                audio.add_metric([node.name, fate], getattr(health.audio, f"{fate}_s"))
            if outbox := health.outbox:
                lost.add_metric([node.name, "shed"], sum(outbox.shed.values()))
                lost.add_metric([node.name, "refused"], sum(outbox.refused.values()))
            if levels := health.levels:
                bands = {"broadband": levels.broadband} | {
                    hz: levels.bands[hz] for hz in SHIPPING_BANDS if hz in levels.bands
                }
                for band, (_, median, _) in bands.items():
                    level.add_metric([node.name, band, levels.unit], median)
        yield from (
            up,
            seen,
            problem,
            model,
            latency,
            energy,
            level,
            audio,
            lost,
            passages,
            missing,
            no_ais,
            *plain.values(),
        )

        problems = state.problems()
        yield GaugeMetricFamily(
            "uatr_fleet_receiving", "1 while the fleet is subscribed and storing.", not state.problem()
        )
        yield GaugeMetricFamily(
            "uatr_fleet_problems", "How many of the fleet's feeds and destinations are failing.", len(problems)
        )
        yield GaugeMetricFamily(
            "uatr_fleet_history_damaged", "Times that the history was set aside in the last day.", len(notices)
        )
        yield CounterMetricFamily("uatr_fleet_ais_reports", "AIS reports from live feeds.", state.ais_reports())
        bad = CounterMetricFamily("uatr_fleet_ais_bad_lines", "Lines that could not be read.", labels=["source"])
        latest = GaugeMetricFamily(
            "uatr_fleet_ais_latest_timestamp_seconds", "The time of the source's last report.", labels=["source"]
        )
        for source in state.ais_sources():
            bad.add_metric([source.name], source.bad_lines)
            latest.add_metric([source.name], source.last or 0)
        yield from (bad, latest)
        received = CounterMetricFamily("uatr_fleet_messages", "Messages since the fleet started.", labels=["outcome"])
        for outcome in ("stored", "duplicate", "malformed"):
            received.add_metric([outcome], state.counts[outcome])
        yield received


def _lately_without_ais(db: sqlite3.Connection, now: float) -> Counter[str]:
    """Count each node's passages of the last hour that would raise a "no AIS" alert."""
    passages = (decoded(stored.message, Passage) for stored in finding.alert_candidates(db, (), since=now - 3600))
    return Counter(passage.node for passage in passages if passage and not passage.no_history)

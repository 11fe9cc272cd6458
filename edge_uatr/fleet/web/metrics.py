"""The fleet for Prometheus."""

import time
from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edge_uatr.core.levels import SHIPPING_BANDS
from edge_uatr.core.messages import Health
from edge_uatr.fleet.history import views
from edge_uatr.fleet.history.store import FleetHistory

GAUGES: dict[str, tuple[str, Callable[[Health], float | None]]] = {
    "cpu_ratio": ("Share of one core that the daemon uses.", lambda h: h.cpu_percent / 100),
    "memory_bytes": ("The daemon's resident memory.", lambda h: h.memory_mb * 1e6),
    "disk_free_bytes": ("Free space for its state.", lambda h: h.disk_free_mb and h.disk_free_mb * 1e6),
    "temperature_celsius": ("The board's hottest sensor.", lambda h: h.temperature_c),
    "power_watts": ("The board's measured draw.", lambda h: h.measured_power_w),
    "outbox_messages": ("Messages waiting for the broker.", lambda h: h.outbox.waiting if h.outbox else None),
    "link_day_bytes": ("Traffic in the last 24 hours.", lambda h: h.outbox.link_bytes if h.outbox else None),
    "clock_synced": ("1 if its clock is synchronised.", lambda h: h.clock_synced),
}


class FleetCollector(Collector):
    """Reads the history anew for each scrape."""

    def __init__(self, history: FleetHistory, is_receiving: Callable[[], bool]) -> None:
        self._history, self._is_receiving = history, is_receiving

    def collect(self) -> Iterator[Metric]:
        with self._history.reading() as db:
            nodes = views.nodes(db, time.time())
            passage_counts = db.execute("SELECT node, label, count FROM passage_totals").fetchall()

        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"uatr_{name}", text, labels=["node", *labels])

        def counter(name: str, text: str, label: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"uatr_{name}", text, labels=["node", label])

        up = gauge("node_up", "1 unless the node is silent.")
        seen = gauge("node_last_seen_timestamp_seconds", "When it was last heard from.")
        problem = gauge("node_problem", "1 while the node has this problem.", "problem")
        model = gauge("model_info", "The model in service.", "model")
        latency = gauge("window_latency_seconds", "Measured time for a window.")
        energy = gauge("window_energy_joules", "Estimated energy for a window.")
        level = gauge("sound_level_decibels", "Median one-second level.", "band", "unit")
        audio = counter("audio_seconds", "Audio since the daemon started.", "fate")
        lost = counter("messages_lost", "Messages shed or refused since the daemon started.", "fate")
        passages = counter("passages", "Passages that have ended.", "label")
        plain = {name: gauge(name, text) for name, (text, _) in GAUGES.items()}

        for name, label, count in passage_counts:
            passages.add_metric([name, label], count)
        for node in nodes:
            up.add_metric([node.name], "silent" not in node.problems)
            seen.add_metric([node.name], node.seen)
            for name in views.ALL_PROBLEMS:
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
        yield from (up, seen, problem, model, latency, energy, level, audio, lost, passages, *plain.values())

        yield GaugeMetricFamily(
            "uatr_fleet_receiving", "1 while the fleet is subscribed and storing.", self._is_receiving()
        )
        received = CounterMetricFamily("uatr_fleet_messages", "Messages since the fleet started.", labels=["outcome"])
        for outcome in ("stored", "duplicate", "malformed"):
            received.add_metric([outcome], self._history.counts[outcome])
        yield received

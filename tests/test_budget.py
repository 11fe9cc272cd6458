import msgspec
from hypothesis import given
from hypothesis import strategies as st

from edge_uatr.config import Config
from edge_uatr.mqtt import daily_ping_bytes
from edge_uatr.node import budget

SETTINGS = {
    "node": "a",
    "audio": {"device": "x"},
    "mqtt": {"url": "mqtt://localhost"},
    "link": {"bytes_per_day": 166_000},
}
COSTS = {"passage": 750, "health": 1800, "summary": 550}


def live(monkeypatch, hours):
    """For each hour, how many of each type want to go. Gives the bytes by hour, and how many had to wait."""
    ledger, spent, held = budget.Budget(msgspec.convert(SETTINGS, Config)), [], 0
    for hour, counts in enumerate(hours):
        monkeypatch.setattr(budget, "_hour", lambda hour=hour: hour)
        spent.append(round(daily_ping_bytes(ledger.keepalive_s) / 24))
        ledger.spend(spent[-1])
        for (kind, cost), count in zip(COSTS.items(), counts, strict=True):
            for _ in range(count):
                allowed = ledger.allows(kind, cost)
                ledger.spend(cost * allowed)
                spent[-1], held = spent[-1] + cost * allowed, held + (not allowed)
    return spent, held


@given(st.lists(st.tuples(st.sampled_from([0, 4, 300]), st.integers(0, 9), st.integers(0, 9)), max_size=60))
def test_no_day_goes_over_the_budget_pings_included(monkeypatch, hours):
    spent, _ = live(monkeypatch, hours + [(0, 0, 0)] * 24)
    assert max(sum(spent[hour : hour + 25]) for hour in range(len(spent))) <= 166_000


def test_fifty_ships_a_day_with_hourly_health_never_wait(monkeypatch):
    assert live(monkeypatch, [(4 + (hour % 6 == 0), 1, 1) for hour in range(24 * 5)])[1] == 0

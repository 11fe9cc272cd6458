from hypothesis import given
from hypothesis import strategies as st
from support.clock import SetClock, node_config

from edge_uatr.core.messages.table import MESSAGE_TYPES
from edge_uatr.mqtt.session import daily_ping_bytes
from edge_uatr.node.link import budget

COSTS = {"passage": 750, "health": 1800, "summary": 550}


def live(hours):
    """For each hour, how many of each type want to go. Gives the bytes by hour, and how many had to wait."""
    clock = SetClock()
    ledger, spent, held = budget.Budget(node_config(link={"bytes_per_day": 166_000}), clock), [], 0
    for counts in hours:
        clock.now_s += 3600
        spent.append(round(daily_ping_bytes(ledger.keepalive_s) / 24))
        ledger.spend("own", spent[-1])
        for (kind, cost), count in zip(COSTS.items(), counts, strict=True):
            for _ in range(count):
                if ledger.allows(cost, kind):
                    ledger.spend("own", cost)
                    spent[-1] += cost
                else:
                    held += 1
    return spent, held


@given(st.lists(st.tuples(st.sampled_from([0, 4, 300]), st.integers(0, 9), st.integers(0, 9)), max_size=60))
def test_no_day_goes_over_the_budget_pings_included(hours):
    spent, _ = live(hours + [(0, 0, 0)] * 24)
    assert max(sum(spent[hour : hour + 25]) for hour in range(len(spent))) <= 166_000


def test_fifty_ships_a_day_with_hourly_health_never_wait():
    assert live([(4 + (hour % 6 == 0), 1, 1) for hour in range(24 * 5)])[1] == 0


def test_the_shores_bytes_take_room_only_from_windows_and_evidence():
    ledger = budget.Budget(node_config(link={"bytes_per_day": 2_000_000}), SetClock())
    ledger.spend("shore", 3_000_000)
    assert [kind for kind in MESSAGE_TYPES if not ledger.allows(1000, kind)] == ["window", "picture", "clip"]


@given(st.integers(50_000, 5_000_000))
def test_evidence_leaves_room_for_a_day_of_fifty_ships(per_day):
    config = node_config(link={"bytes_per_day": per_day})
    ledger, evidence = budget.Budget(config, SetClock()), 0
    while ledger.allows(5000, "picture"):
        for account in ("own", "evidence"):
            ledger.spend(account, 5000)
        evidence += 5000
    regular = sum(86_400 / every_s * COSTS[kind] for kind, every_s in budget.periods_s(config).items())
    assert not evidence or evidence + regular + 100 * COSTS["passage"] <= per_day
    assert evidence or per_day < 250_000

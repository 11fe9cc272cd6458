"""The demo's simulated ships must count as ships, or the fleet would show each of their passages as having no AIS."""

from edge_uatr.ais.plausible import NON_SHIP_MMSI
from edge_uatr.demo.ais import _reports


def test_no_simulated_ship_has_the_mmsi_of_a_beacon_or_an_aircraft():
    mmsis = {str(fields["mmsi"]) for at in range(0, 7200, 600) for fields in _reports(at) if fields["type"] == 1}
    assert len(mmsis) > 3
    assert not [mmsi for mmsi in mmsis if NON_SHIP_MMSI.fullmatch(mmsi)]

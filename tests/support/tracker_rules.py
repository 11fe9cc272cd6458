"""How to switch off each of the tracker's rules. The tests and benchmarks/ablation.py both use this."""

from edge_uatr.core.passages.tuning import TUNING

SWITCHED_OFF = {
    "a swell must stand above the quiet": TUNING._replace(above_quiet_db=-99),
    "a far ship's dip is smoothed for longer": TUNING._replace(dip_smoothing_share=0),
    "a ship that rain drowns is judged by what rose": TUNING._replace(drowned_below=-1),
    "a rise or a dip must exceed the fluctuation": TUNING._replace(spreads=0),
    "a wide swing is many ships, and no fluctuation": TUNING._replace(widest_spread_db=99),
    "a deeper trough is sought": TUNING._replace(deeper_trough=0),
    "a rise that has stopped starts no passage": TUNING._replace(rising_steps=10**6, past_peak_db=999),
    "a ship may be there when the audio begins": TUNING._replace(arrival_steps=0),
    "a short recording is judged on what there is": TUNING._replace(shortest_run_steps=99),
    "a sound that never changes is the site's own": TUNING._replace(proof_db=0),
    "a rise after a plateau is another ship": TUNING._replace(plateau_db=0),
    "a ship that holds its level has stayed": TUNING._replace(stayed_db=0),
}

"""Makes a `summary` message from minutes of the record, keeping its rows within a number of bytes."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from edge_uatr.core.levels import by_band
from edge_uatr.core.messages import Hydrophone, Levels, Summary
from edge_uatr.core.messages.builder import Sender, Stamp
from edge_uatr.core.record.packing import pack
from edge_uatr.core.record.recorder import Minute
from edge_uatr.core.record.rows import MEANS, Rows

MERGED_MINUTES = 2, 5, 10, 15, 30, 60
"""Minutes are merged into rows of one of these lengths. Each length divides an hour, so no row spans two hours."""


def summary_of(
    minutes: Sequence[Minute],
    sender: Sender,
    number: int,
    is_synced: bool | None,
    hydrophone: Hydrophone,
    most_row_bytes: float = math.inf,
) -> Summary:
    """Make the summary that has this number within the boot.

    The rows are merged until they fit into `most_row_bytes` or are an hour long. No row is ever dropped.
    """
    rows = Rows.joined([minute.row for minute in minutes])
    start = round(float(rows.start[0]), 1)
    packed = pack(rows, start)
    for length in MERGED_MINUTES:
        if len(packed) > most_row_bytes:
            packed = pack(rows.merged(60 * length), start)
    total, windows = rows.total(), sum((minute.windows for minute in minutes), Counter[str]())
    heard_s, fault_s, lost_s, passage_s = total.seconds[0].round(1).tolist()
    broadband, *bands = total.levels_db[0, MEANS].astype(float).round(1).tolist()
    return Summary(
        **sender.envelope(Stamp(datetime.fromtimestamp(start, UTC), is_synced)),
        duration_s=round(float(total.duration_s[0]), 1),
        windows=dict(windows),
        latency_ms=round(sum(minute.latency_ms for minute in minutes) / max(1, windows.total()), 3),
        energy_uwh=round(sum(minute.energy_uwh for minute in minutes) / max(1, windows.total()), 3),
        model=minutes[-1].model,
        id=f"{sender.boot}-{number}",
        heard_s=heard_s,
        fault_s=fault_s,
        lost_s=lost_s,
        passage_s=passage_s,
        levels=Levels(hydrophone.scale.unit, broadband, by_band(bands)) if heard_s else None,
        hydrophone=None if hydrophone == Hydrophone() else hydrophone,
        rows=packed,
    )

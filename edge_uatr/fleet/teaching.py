"""Making a labelled data set from the clips, AIS matches and operator's verdicts that the fleet's history holds."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from edge_uatr.common.errors import UatrError, did_you_mean
from edge_uatr.common.files import write_atomically
from edge_uatr.data.label.csv_file import UNEXPLAINED, LabelCsv, Row
from edge_uatr.fleet.history import clips
from edge_uatr.fleet.history.store import open_to_read
from edge_uatr.fleet.views.teachable import Teachable, teachable
from edge_uatr.fleet.web import charts, sound


def label_fleet(path: Path, nodes: Sequence[str], folder: Path, out: LabelCsv) -> None:
    """Write the usable clips of the history at `path` into `folder`, and add a row for each to `out`.

    An empty `nodes` stands for all nodes. A fleet may be running on the history meanwhile.
    """
    try:
        with closing(open_to_read(path)) as db:
            db.execute("BEGIN")
            known = clips.nodes_with_clips(db)
            if not known:
                raise UatrError(f"{path} holds no clips. Nodes send them with clips.send_mb_per_day in their config.")
            if absent := next((node for node in nodes if node not in known), None):
                raise UatrError(f'{path} holds no clips of "{absent}". {did_you_mean(absent, known)}')
            for node in dict.fromkeys(nodes or known):
                for clip in teachable(db, node):
                    _add(db, clip, folder, out)
    except sqlite3.Error as error:
        raise UatrError(
            f"cannot read {path}: {error}. Start `edge-uatr fleet` on it, which saves what it can."
        ) from error


def _add(db: sqlite3.Connection, clip: Teachable, folder: Path, out: LabelCsv) -> None:
    flac = clips.flac_of(db, clip.node, clip.name)
    if clip.why_not or not flac:
        out.thrown_s[clip.why_not or "the clip was lost"] += clip.duration_s
        return
    # The clip's name comes from the node, and must not be able to point outside the folder.
    stem = re.sub(r"[^\w-]", "-", clip.name.removesuffix(".flac"))
    _write(file := folder / clip.node / f"{stem}.flac", flac)
    picture = None
    if clip.source == UNEXPLAINED:
        _write(picture := out.pictures / f"{stem}.png", sound.spectrogram_png(flac, charts.SPECTROGRAM_HZ))
    ship = clip.vessel, clip.range_km, clip.knots
    out.add(
        Row(
            file, clip.label or "", 0, clip.duration_s, *ship, clip.time, clip.source, clip.heard_as, picture, clip.node
        )
    )


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)

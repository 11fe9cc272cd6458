"""Whatever comes from outside is understood or refused with a message. `--hypothesis-profile fuzz` tries harder."""

import json
import time
from contextlib import closing, nullcontext, suppress
from datetime import UTC, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import msgspec
import onnx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from prometheus_client import generate_latest
from support.fleet import health, message, passage, status, store, window
from support.signals import RATE, audio, tone_model, wav

from edge_uatr import Classifier, UatrError
from edge_uatr.ais.store import AisStore
from edge_uatr.audio.start_time import Dating
from edge_uatr.audio.time_zones import time_zone
from edge_uatr.data import dataset
from edge_uatr.fleet.ais.checks import Checks, Positions
from edge_uatr.fleet.alerts.finder import passage_alerts
from edge_uatr.fleet.history.intake import Intake
from edge_uatr.fleet.history.matches import Span
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views import export
from edge_uatr.fleet.views.overview import overview
from edge_uatr.fleet.views.selection import Selection, select
from edge_uatr.fleet.web import live, pages
from edge_uatr.fleet.web.metrics import FleetCollector
from edge_uatr.fleet.web.state import FleetState, Moment
from edge_uatr.fleet.web.templating import templates
from edge_uatr.model import modelfile
from edge_uatr.mqtt.session import Received
from edge_uatr.node import commands
from edge_uatr.node.clock import Clock

NUMBERS = [0, -1, 1e-300, 0.5, 1e12, 2**53, 2**64, 2**70, 1e308]
EDGES = [*NUMBERS, "", "\0", "x" * 200, None, True, [], {}, [0, 0, 0], {"": 0}, {"a": 2**53}]
TIMES = [
    f"{day}T23:59:59{zone}"
    for day in ("0001-01-01", "1970-01-01", "2242-01-01", "9999-12-31")
    for zone in ("Z", "-23:59")
] + ["0001-01-01T00:00:00+23:00"]
ODD = st.sampled_from(EDGES + TIMES) | st.text(max_size=9) | st.floats(allow_nan=False, allow_infinity=False)
CHANGES = st.lists(st.tuples(st.lists(st.integers(0, 40), min_size=1, max_size=3), ODD), max_size=2)


def changed(document, changes):
    """JSON with some values replaced, each found by a route of positions from the top."""

    def replaced(value, route, new):
        if not (route and value and isinstance(value, dict | list)):
            return new
        key = list(value if isinstance(value, dict) else range(len(value)))[route[0] % len(value)]
        (value := value.copy())[key] = replaced(value[key], route[1:], new)
        return value

    for route, new in changes:
        document = replaced(document, route, new)
    return json.dumps(document).encode()


def refusable(changes):
    """Only changed input may be refused, or a parser that refused everything would pass."""
    return suppress(UatrError) if changes else nullcontext()


def edits(*pieces):
    return st.lists(
        st.tuples(st.integers(0, 999), st.integers(0, 3), st.sampled_from(pieces) | st.text(max_size=2)), max_size=4
    )


def edited(text, changes):
    for at, length, insert in changes:
        at %= len(text) + 1
        text = text[:at] + insert + text[at + length :]
    return text


@example([(kind, [], False) for kind in range(8)])
@given(st.lists(st.tuples(st.integers(0, 7), CHANGES, st.booleans()), max_size=8))
def test_no_message_can_break_the_history_or_what_is_made_from_it(sent):
    summary = {"duration_s": 9, "windows": {"tug": 1}, "latency_ms": 1, "energy_uwh": 1, "model": "m"}
    history = FleetHistory(Path((folder := TemporaryDirectory()).name, "fleet.db"))
    intake, now, selection = Intake(history), time.time(), Selection({"node": "a", "id": "b1-1"})
    store(history, passage("a", 1, state="start"))
    for seq, (kind, changes, retained) in enumerate(sent):
        sound = [
            window("a", seq),
            passage("a", seq, id="b1-1", loudest_time="2026-01-01T00:00:00Z", near_peak_s=9),
            health("a", seq, uptime_s=60 * seq, supply_v=12),
            message("summary", "a", seq, **summary),
            status("a", seq, passages_sent={"b1": 3}),
            message("model", "a", seq, event="swapped", model="m", reason=""),
            message("picture", "a", seq, id="b1-1", step_s=3, lowest_hz=50, step_db=1.5, rows=["0a.", "z1"]),
            message("clip", "a", seq, name="a.flac", passage="b1-1", part=1, parts=1, data="ZkxhQw=="),
        ][kind]
        intake.store([Received(1, 1, f"uatr/a/{sound['type']}", changed(sound, changes), retained)])
    with folder, closing(history), history.reading() as db:
        assert json.loads(msgspec.json.encode(overview(db, now, now, selection)))["total"] == 1
        assert intake.counts["malformed"] <= sum(1 for _, changes, _ in sent if changes)
        assert all(
            list(table(db, selection, now)) for table in (export.passages_csv, export.days_csv, export.levels_csv)
        )
        assert generate_latest(FleetCollector(FleetState(history, intake.counts, time.time, str, list, int, list)))
        for name, page in pages.PAGES.items():
            context = {"selection": selection, "key": "", "choices": pages.choices(db)}
            assert templates.get_template(f"{name}.html").render(
                context | page.context(db, selection, Moment(now, now))
            )
        found = overview(db, now, now, selection) | {"problem": None, "ais": []}
        assert templates.get_template("live_part.html").render(found | live.drawings(found, UTC), selection=selection)
        (ais := AisStore()).watch((49, -123.5))
        assert len(list(Checks(db, ais, [], Positions(db)).of_passages(Span("a", 0, 2**33)))) <= 4
        assert len(list(passage_alerts(db, ["tanker"], now))) <= 2


QUERY_EDITS = edits(*"0129-+:T/Z", "00", "9999", "..", "\0")


@example("from", [])
@given(st.sampled_from(["from", "to", "tz", "hours", "page", "month"]), QUERY_EDITS)
def test_a_pages_address_is_understood_or_refused(name, changes):
    sound = {"from": "2026-03-01", "to": "2026-03-01T06:30", "tz": "+02:00", "month": "2026-03"}.get(name, "12")
    with TemporaryDirectory() as folder, closing(FleetHistory(Path(folder, "fleet.db"))) as history:
        store(history, passage("a", 1), health("a", 2))
        with history.reading() as db, refusable(changes):
            selection, now = select(db, [(name, edited(sound, changes))], [name], time.time()), time.time()
            assert list(export.days(db, selection, now))
            assert all(
                pages.PAGES[p].context(db, selection, pages.Moment(now, now))
                for p in ("history", "report", "scorecard")
            )


@example([])
@given(CHANGES)
def test_a_command_runs_once_or_is_refused(changes):
    sound = {"type": "command", "id": "1", "expires": "2200-01-01T00:00:00Z", "action": "install", "model": "AAAA"}
    with TemporaryDirectory() as folder, refusable(changes):
        command = commands.parse(payload := changed(sound, changes))
        assert commands.id_of(payload) == command.id
        commands.admit(command, Path(folder, "commands.json"), Clock())
        with pytest.raises(UatrError, match="already"):
            commands.admit(command, Path(folder, "commands.json"), Clock())


@pytest.fixture(scope="module")
def graph():
    return tone_model()


@example([])
@given(CHANGES)
def test_a_model_with_any_manifest_classifies_or_is_refused(graph, changes):
    model = onnx.load_from_string(graph)
    model.metadata_props[0].value = changed(json.loads(model.metadata_props[0].value), changes)
    with refusable(changes):
        windows = Classifier(modelfile.parse(model.SerializeToString(), "it")).classify(audio(("tanker", 3)), RATE)
        assert all(each.fault or sum(each.probabilities.values()) == pytest.approx(1) for each in windows)
        assert changes or [each.label for each in windows] == ["tanker"]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for seed, name in enumerate("ab"):
        wav(folder / f"{name}.wav", ("cargo", 0.5), seed=seed)
    return folder


@example([])
@example([(60, 0, "\0"), (39, 0, "\0")])
@given(edits(*'",;\t\n\r\0/~', "..", "nan", "1e999", "-", "\ufeff", "x" * 300))
def test_a_data_set_is_read_or_refused(recordings, changes):
    text = 'path,label,start_s,end_s,vessel,split\na.wav,cargo,0.1,0.4,"A, B",train\nb.wav,tug,,,,test\n'
    (path := recordings / "data.csv").write_bytes(edited(text, changes).encode())
    with refusable(changes):
        found = dataset.read(path)
        assert all(r.label and 0 < r.duration_s <= 0.5 for r in found)
        assert changes or [(r.label, r.vessel) for r in found] == [("cargo", "A, B"), ("tug", "")]


STAMP_EDITS = edits(*"0129-+:_.%TZ", "00", "99", "0001", "9999", "%z", "%j", "%f", "%%")


@example([], [], [], None)
@example([(2, 8, "00010101"), (11, 2, "00")], [], [], [])
@given(STAMP_EDITS, STAMP_EDITS, STAMP_EDITS, st.none() | STAMP_EDITS)
def test_a_start_time_is_found_absent_or_refused(name, comment, zone, pattern):
    recording = SimpleNamespace(
        path=Path(edited("a_20240203T120000+0100.wav", name)),
        comment=edited("Recorded at 12:00:00 03/02/2024 (UTC+1) by AudioMoth", comment) if comment else "",
        layout=None,
        date="",
    )
    with refusable(changes := name or comment or zone or pattern is not None):
        dating = Dating(
            time_zone(edited("+02:00", zone)), None if pattern is None else edited("%Y%m%dT%H%M%S", pattern)
        )
        start = dating.start_of(recording)
        assert start is None or start.utcoffset() == timedelta(0)
        assert changes or start.isoformat() == "2024-02-03T11:00:00+00:00"

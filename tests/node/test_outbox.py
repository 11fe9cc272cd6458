import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from edge_uatr.node.clock import Clock
from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.storage.outbox import Outbox

KINDS = "passage", "window"


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["put", "put", "deliver", "save", "restart"]), st.sampled_from(KINDS), st.integers(0, 5)
        ),
        max_size=40,
    )
)
def test_it_behaves_as_one_list_for_each_type(steps):
    with tempfile.TemporaryDirectory() as folder:
        outbox, expected = Outbox(Path(folder, "o.db"), 10**6, Clock()), {kind: [] for kind in KINDS}
        for number, (action, kind, index) in enumerate(steps):
            if action == "put":
                outbox.put(Outgoing(kind, payload := b"%d" % number))
                expected[kind].append(payload)
            elif action == "deliver" and index < len(expected[kind]):
                outbox.remove(outbox.after(kind, 0, 99)[index])
                del expected[kind][index]
            elif action == "save":
                outbox.save()
            elif action == "restart":
                outbox.close()
                outbox = Outbox(Path(folder, "o.db"), 10**6, Clock())
            assert {kind: [entry.payload for entry in outbox.after(kind, 0, 99)] for kind in KINDS} == expected
            assert outbox.waiting() == {kind: len(payloads) for kind, payloads in expected.items() if payloads}
        outbox.close()


def test_passages_are_shed_last(tmp_path):
    outbox = Outbox(tmp_path / "o.db", 250, Clock())
    for kind in ("passage", "window", "health", "passage", "window"):
        outbox.put(Outgoing(kind, bytes(100)))
    outbox.close()
    assert (outbox.waiting(), outbox.shed) == ({"passage": 2}, {"window": 2, "health": 1})


def test_damage_in_the_middle_sets_the_file_aside(tmp_path):
    outbox = Outbox(path := tmp_path / "o.db", 10**7, Clock())
    for _ in range(8000):
        outbox.put(Outgoing("window", bytes(400)))
    outbox.close()
    content = path.read_bytes()
    path.write_bytes(content[:2_457_600] + b"\xff" * 8192 + content[2_465_792:])
    outbox = Outbox(path, 10**7, Clock())
    outbox.put(Outgoing("passage", b"new"))
    outbox.close()
    assert outbox.set_aside.stat().st_size >= len(content)
    assert outbox.set_aside.read_bytes()[2_457_600:2_465_792] == b"\xff" * 8192
    assert (outbox.problem, outbox.waiting()) == (None, {"passage": 1})


def test_a_later_releases_file_is_left_alone(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "o.db")) as db:
        db.execute("PRAGMA user_version = 2")
    content = path.read_bytes()
    outbox = Outbox(path, 10**6, Clock())
    outbox.put(Outgoing("passage", b"kept in memory"))
    outbox.close()
    assert "later release" in outbox.problem
    assert (path.read_bytes(), len(outbox.after("passage", 0, 9))) == (content, 1)


def test_a_window_waits_in_memory_for_20_seconds_and_a_passage_not_at_all(tmp_path, clock):
    outbox = Outbox(tmp_path / "o.db", 10**6, clock)

    def saved_after(seconds):
        clock.now_s += seconds
        outbox.save_if_due()
        with closing(sqlite3.connect(tmp_path / "o.db")) as db:
            return db.execute("SELECT count(*) FROM messages").fetchone()[0]

    outbox.put(Outgoing("window", b"1"))
    assert [saved_after(19), saved_after(1)] == [0, 1]
    outbox.put(Outgoing("passage", b"2"))
    assert saved_after(0) == 2

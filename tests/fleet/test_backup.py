"""Copies of the history: plain ones, checked ones, and putting one back."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support.fleet import passage, publish, store
from support.processes import ROOT, SYNCED, eventually, uatr
from support.signals import wav

from edge_uatr.common.errors import UatrError
from edge_uatr.fleet.history.backup import back_up
from edge_uatr.fleet.history.store import FleetHistory


def value_in(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchone()[0]


@pytest.fixture
def stored(tmp_path):
    with closing(FleetHistory(path := tmp_path / "fleet.db")) as history:
        store(history, *(passage("a", number, 1.7e9 + 600 * number) for number in range(1, 301)))
    return path


def test_a_plain_copy_of_a_running_history_is_up_to_date(fleet, shore, tmp_path):
    publish(shore, *(passage("a", number) for number in range(1, 13)))
    fleet.settle(12)
    eventually(lambda: not fleet.db.with_suffix(".db-wal").stat().st_size)
    assert value_in(shutil.copy(fleet.db, tmp_path / "copy.db"), "SELECT count(*) FROM passages") == 12


def test_after_a_restore_the_newer_passages_and_hours_are_fetched_again(fleet, make_node, broker, ships, tmp_path):
    def figures():
        return len(fleet.table("passages.csv")), len(fleet.table("levels.csv?node=buoy"))

    # The backup is from before the fleet had heard of the node.
    assert "0 passages" in uatr("backup", "--db", fleet.db, "--out", tmp_path / "old.db").stdout
    node = make_node(audio=ships(3), mqtt={"url": broker.url}).start(SYNCED).wait()
    eventually(lambda: figures()[0] == 3 and figures()[1] >= 5)
    assert "Stop it first" in uatr("backup", "--db", tmp_path / "old.db", "--out", fleet.db, fails=True).stderr
    fleet.kill()

    assert "kept as" in uatr("backup", "--db", tmp_path / "old.db", "--out", fleet.db).stdout
    assert value_in(tmp_path / "fleet.db.replaced-1", "SELECT count(*) FROM passages") == 3
    fleet.start()
    node.settings["audio"] = {"file": wav(tmp_path / "quiet.wav", ("background", 600))}
    node.start(SYNCED)
    eventually(lambda: figures()[0] == 3 and figures()[1] >= 5)


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_history_that_was_cut_short_never_replaces_a_backup_nor_passes_for_whole(stored, tmp_path, share):
    out = tmp_path / "backup.db"
    assert back_up(stored, out).passages == 300
    stored.write_bytes(stored.read_bytes()[: int(share * stored.stat().st_size) // 4096 * 4096])
    with pytest.raises(UatrError):
        back_up(stored, out)
    assert value_in(out, "SELECT count(*) FROM passages") == 300
    if share:
        FleetHistory(stored).close()
        assert "a backup may hold more" in value_in(stored, "SELECT text FROM notices")


def test_a_backup_overwrites_neither_its_source_nor_another_file(stored, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("a season's notes")
    for out in (stored, notes):
        with pytest.raises(UatrError, match="Choose another"):
            back_up(stored, out)
    assert notes.read_text() == "a season's notes"


def test_a_history_is_copied_before_it_is_migrated(tmp_path):
    path = shutil.copy(ROOT / "tests/formats/fleet-2.db", tmp_path / "fleet.db")
    for _ in range(2):
        FleetHistory(path).close()
    (copy,) = tmp_path.glob("*.bak")
    assert (value_in(copy, "PRAGMA user_version"), value_in(path, "PRAGMA user_version")) == (2, 3)
    assert value_in(copy, "SELECT count(*) FROM passages") == value_in(path, "SELECT count(*) FROM passages") > 0

"""All of the fleet's SQL is in one package, and each table is changed from one module."""

import re
from collections import defaultdict

from support.processes import ROOT

FLEET = ROOT / "edge_uatr/fleet"


def test_no_sql_is_outside_the_history():
    users = [path for path in FLEET.rglob("*.py") if re.search(r"SELECT |INSERT |UPDATE |DELETE ", path.read_text())]
    assert {path.relative_to(FLEET).parts[0] for path in users} == {"history"}


def test_each_table_is_changed_by_one_module():
    """A salvage rebuilds the whole file, and is the exception."""
    writers = defaultdict(set)
    for path in set(FLEET.rglob("*.py")) - {FLEET / "history/salvage.py"}:
        for table in re.findall(r"(?:INTO|UPDATE|DELETE FROM) ([a-z_]+)", path.read_text()):
            writers[table].add(path.name)
    assert len(writers) > 15
    assert {table: modules for table, modules in writers.items() if len(modules) > 1} == {}

import itertools
import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from support.processes import eventually

from edge_uatr import UatrError
from edge_uatr.common import parallel


@pytest.mark.parametrize("jobs", [1, 3])
def test_results_come_in_order_from_an_endless_source(jobs):
    offset = 7
    with closing(parallel.mapped(lambda n: (n + offset, os.getpid()), itertools.count(), jobs)) as results:
        values, workers = zip(*itertools.islice(results, 50), strict=True)
    assert values == tuple(range(7, 57))
    assert (os.getpid() in workers) == (jobs == 1)


def test_a_workers_error_reaches_the_reader():
    def refuse(name):
        raise UatrError(f"cannot read {name}.")

    with pytest.raises(UatrError, match="cannot read a"):
        list(parallel.mapped(refuse, "ab", 2))


def test_work_that_is_no_longer_wanted_is_given_up():
    def work(endless):
        while endless:
            time.sleep(0.01)

    with closing(parallel.mapped(work, [False, *[True] * 9], 2)) as results:
        assert next(results) is None
    assert not multiprocessing.active_children()


def test_a_killed_worker_is_an_error_with_a_remedy():
    with pytest.raises(UatrError, match="taskset"):
        list(parallel.mapped(os._exit, [1], 2))


def test_workers_do_not_outlive_a_killed_parent():
    script = "from edge_uatr.common.parallel import mapped\nfor _ in mapped(abs, range(99), 2): input('working')"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.read(1)
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(workers) == 2
    eventually(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))

"""Running a function over many items on all cores, with the results in order and in bounded memory."""

import itertools
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any

from edge_uatr.common.errors import UatrError

if TYPE_CHECKING:
    from concurrent.futures import Future


_function: Callable[[Any], Any]
"""Each worker inherits the function to apply through the fork, because a loaded model cannot be pickled."""
_busy = _interrupted = False


def mapped[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None = None
) -> Generator[Result]:
    """Yield `function(item)` for each item in order, as `map` does, working a few items ahead of the caller.

    The work is done in `jobs` processes, or by default in one process for each core.
    """
    jobs = jobs or os.process_cpu_count()
    if jobs == 1:
        yield from map(function, items)
        return
    # These are imported late, because they would take a tenth of the start-up time for one short clip.
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import active_children, get_context

    pool = ProcessPoolExecutor(jobs, get_context("fork"), _set_up_worker, (function,))
    # The first task forks the workers. SIGINT is blocked until the workers have their own handler for it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        pool.submit(int)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    ahead: deque[Future[Result]] = deque()
    try:
        futures = (pool.submit(_call, item) for item in items)
        ahead.extend(itertools.islice(futures, 4 * jobs))
        while ahead:
            ahead.extend(itertools.islice(futures, 1))
            yield ahead.popleft().result()
    except BrokenProcessPool:
        raise UatrError(
            "a worker process was killed, perhaps for lack of memory. Run on one core: taskset -c 0 edge-uatr ..."
        ) from None
    finally:
        for worker in active_children() if ahead else ():
            if worker.pid:
                os.kill(worker.pid, signal.SIGINT)
        pool.shutdown(cancel_futures=True)


def _set_up_worker(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, _interrupt)
    # A pool's workers would otherwise wait for ever on a parent that was killed.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def _exit_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _call(item: object) -> Any:
    global _busy
    try:
        _busy = True
        if _interrupted:
            raise KeyboardInterrupt
        return _function(item)
    finally:
        _busy = False


def _interrupt(*_: object) -> None:
    """Handle SIGINT in a worker by giving up the current item and all queued ones.

    The worker raises only while it is inside the function, because dying while sending a result would hang the pool.
    """
    global _interrupted
    already, _interrupted = _interrupted, True
    if _busy and not already:
        raise KeyboardInterrupt

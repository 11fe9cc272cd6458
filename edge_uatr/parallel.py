"""Work shared among the cores, in order and in bounded memory."""

import itertools
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_function: Callable[[Any], Any]
"""Set only in a worker, which inherits it by the fork: a loaded model cannot be pickled."""


def mapped(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None = None
) -> Generator[Result, None, None]:
    """Like `map`, a few items ahead of the reader, in `jobs` processes or else one for each core."""
    jobs = jobs or len(os.sched_getaffinity(0))
    if jobs == 1:
        yield from map(function, items)
        return
    # Here, because they would be a tenth of the start-up for one short clip.
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(jobs, get_context("fork"), _begin, (function,))
    try:
        futures = (pool.submit(_call, item) for item in items)
        ahead = deque(itertools.islice(futures, 4 * jobs))
        while ahead:
            ahead.extend(itertools.islice(futures, 1))
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A pool's workers would otherwise wait for ever on a parent that was killed.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _call(item: object) -> Any:
    return _function(item)

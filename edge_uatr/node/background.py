"""One slow call, off the caller's thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background[T](function: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one cannot hold up the daemon's exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future

"""Running one slow call on a thread of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background[T](function: Callable[[], T]) -> Future[T]:
    """Call `function` on a new thread. Unlike an executor's thread, that thread cannot hold up the daemon's exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future

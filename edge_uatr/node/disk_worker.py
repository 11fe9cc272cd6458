"""The thread that writes a node's audio and site history, so that a slow SD card never holds up the listening."""

import logging
import threading
from collections import deque
from collections.abc import Callable

MOST_WAITING_BYTES = 24_000_000
"""This is two minutes of audio at 48 kHz."""
LEAST_JOB_BYTES = 1000
CLOSE_S = 5.0

log = logging.getLogger(__name__)


class DiskWorker:
    """Runs jobs one at a time, in the order in which they were given."""

    def __init__(self, may_wait: bool) -> None:
        """With `may_wait`, a full queue holds up the caller. A replayed file can wait, and a sound card cannot."""
        self._may_wait, self._changed = may_wait, threading.Condition()
        self._jobs: deque[tuple[Callable[[], object], int]] = deque()
        self._waiting_bytes = 0
        threading.Thread(target=self._run, name="disk", daemon=True).start()

    def submit(self, job: Callable[[], object], size_bytes: int = 0) -> bool:
        """`size_bytes` is the memory that the job holds. Return False if the job was dropped for lack of room."""
        size_bytes += LEAST_JOB_BYTES

        def has_room() -> bool:
            return not self._jobs or self._waiting_bytes + size_bytes <= MOST_WAITING_BYTES

        with self._changed:
            if is_taken := self._changed.wait_for(has_room, None if self._may_wait else 0):
                self._jobs.append((job, size_bytes))
                self._waiting_bytes += size_bytes
                self._changed.notify_all()
        return is_taken

    def finish(self) -> None:
        """Wait until every job is done, but not for long on a disk that has stopped answering."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._jobs, None if self._may_wait else CLOSE_S):
                log.warning("The disk is too slow, so the latest audio was not written.")

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs)
            try:
                self._jobs[0][0]()
            except Exception:
                log.exception("Writing to the disk failed.")
            with self._changed:
                self._waiting_bytes -= self._jobs.popleft()[1]
                self._changed.notify_all()

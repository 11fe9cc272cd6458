"""The thread that writes a node's audio and site history, so that a slow SD card never holds up the listening."""

import logging
import threading
from collections import deque
from collections.abc import Callable

MOST_WAITING_BYTES = 24_000_000
"""The queued jobs may hold this much memory, which is two minutes of audio at 48 kHz."""
LEAST_JOB_BYTES = 1000
"""Every job is counted as this much larger than it says, so that jobs without audio also fill the queue."""
CLOSE_S = 5.0
"""A node that is stopping waits this long for the queued jobs, unless its audio comes from a file."""

log = logging.getLogger(__name__)


class DiskWorker:
    """Runs jobs one at a time, in the order in which they were given."""

    def __init__(self, may_wait: bool) -> None:
        """If `may_wait` is true, a full queue blocks the caller, and otherwise new jobs are dropped.

        A replayed file can wait, but a sound card cannot.
        """
        self._may_wait, self._changed = may_wait, threading.Condition()
        self._jobs: deque[tuple[Callable[[], object], int]] = deque()
        self._waiting_bytes = 0
        threading.Thread(target=self._run, name="disk", daemon=True).start()

    def submit(self, job: Callable[[], object], size_bytes: int = 0) -> bool:
        """Queue a job that holds `size_bytes` of memory. Return False if the job was dropped for lack of room."""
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
        """Wait until every job is done. Without `may_wait`, give up after `CLOSE_S`, because the disk may have hung."""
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

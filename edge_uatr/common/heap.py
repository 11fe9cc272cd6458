"""Tuning glibc's allocator, either to use little memory in a long-running service or for speed in a batch job."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
"""These are the numbers of `mallopt`'s parameters, from glibc's malloc.h."""

_libc = ctypes.CDLL(None)


def share_among_threads() -> None:
    """Make all threads share one heap.

    Otherwise glibc gives each thread a heap, and each heap keeps for ever the memory that a model swap or an outage
    once needed.
    """
    _libc.mallopt(M_ARENA_MAX, 1)


def give_back() -> None:
    """Return the heap's free memory to the kernel."""
    _libc.malloc_trim(0)


def keep_freed() -> None:
    """Make glibc keep freed memory for reuse.

    Otherwise the FFT's work arrays may go back to the kernel, and be faulted in again, for every window.
    """
    _libc.mallopt(M_MMAP_THRESHOLD, 8 << 20)
    _libc.mallopt(M_TRIM_THRESHOLD, 32 << 20)

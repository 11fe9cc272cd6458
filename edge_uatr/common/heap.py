"""Telling glibc's allocator what a command needs: little memory for months, or speed for minutes."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8

_libc = ctypes.CDLL(None)


def share_among_threads() -> None:
    """Left alone, glibc keeps for ever what a model swap or an outage once needed, in a heap for each thread."""
    _libc.mallopt(M_ARENA_MAX, 1)


def give_back() -> None:
    _libc.malloc_trim(0)


def keep_freed() -> None:
    """Otherwise the FFT's work arrays may go back to the kernel, and be faulted in again, for every window."""
    _libc.mallopt(M_MMAP_THRESHOLD, 8 << 20)
    _libc.mallopt(M_TRIM_THRESHOLD, 32 << 20)

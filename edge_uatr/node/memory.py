"""Left alone, glibc keeps for ever what a model swap or an outage once needed, in a heap for each thread."""

import ctypes

M_ARENA_MAX = -8

_libc = ctypes.CDLL(None)


def share_one_heap() -> None:
    _libc.mallopt(M_ARENA_MAX, 1)


def give_back() -> None:
    _libc.malloc_trim(0)

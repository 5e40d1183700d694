"""Compiled loops: arrays in, arrays out, no knowledge of the product.

Kernels are serial and release the GIL; `in_blocks` spreads them over threads. Unlike Numba's own
parallel regions, that costs nothing for a single row and is safe after a fork.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

from offbeat.kernels.jit import kernel

__all__ = ["each", "in_blocks", "kernel"]

T = TypeVar("T")
R = TypeVar("R")


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool for each process: threads do not survive a fork."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS - 1, "offbeat")


def each(work: Callable[[T], R], items: Sequence[T], *, worth: bool = True) -> list[R]:
    """`work` on each item, on all allowed cores if there is enough of it to be `worth` waking threads.

    The caller works too, and never waits for a helper that has not started, so calls may nest.
    """
    threads = min(numba.config.NUMBA_NUM_THREADS, len(items))
    if threads < 2 or not worth:
        return [work(item) for item in items]
    waiting, results = deque(enumerate(items)), {}

    def drain() -> None:
        try:
            while True:
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                results[position] = work(item)
        finally:
            waiting.clear()  # after a failure or Ctrl-C the others stop too

    helpers = [_helpers(os.getpid()).submit(drain) for _ in range(threads - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[position] for position in range(len(items))]


def in_blocks(work: Callable[[slice], object], n: int, *, least: int, most: int) -> None:
    """Call `work` on slices of `least` to `most` items that cover `range(n)`."""
    size = min(max(-(-n // (4 * numba.config.NUMBA_NUM_THREADS)), least), most)
    each(work, [slice(start, min(start + size, n)) for start in range(0, n, size)])

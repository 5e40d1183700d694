"""Compiled loops: arrays in, arrays out, no knowledge of the product.

Kernels are serial and release the GIL; `in_blocks` spreads them over threads. Unlike Numba's own
parallel regions, that costs nothing for a single row and is safe after a fork.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first use and keep the machine code on disk. Sums may be reordered."""
    flags = {"reassoc", "contract", "nsz"}
    return cast(F, numba.njit(cache=True, nogil=True, fastmath=flags, error_model="numpy")(function))


def in_blocks(work: Callable[[slice], object], n: int, *, least: int, most: int) -> None:
    """Call `work` on slices of `least` to `most` items that cover `range(n)`, on all allowed cores."""
    threads = numba.config.NUMBA_NUM_THREADS
    size = min(max(-(-n // (4 * threads)), least), most)
    blocks = [slice(start, min(start + size, n)) for start in range(0, n, size)]
    if len(blocks) < 2 or threads == 1:
        for block in blocks:
            work(block)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        list(pool.map(work, blocks))
    finally:
        pool.shutdown(cancel_futures=True)

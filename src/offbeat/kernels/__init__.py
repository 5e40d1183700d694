"""Compiled loops: arrays in, arrays out, no knowledge of the product.

Kernels are serial and release the GIL; `in_blocks` spreads them over threads. Unlike Numba's own
parallel regions, that costs nothing for a single row and is safe after a fork.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")
R = TypeVar("R")


def kernel(function: F) -> F:
    """Compile on first use and keep the machine code on disk. Sums may be reordered."""
    flags = {"reassoc", "contract", "nsz"}
    return cast(F, numba.njit(cache=True, nogil=True, fastmath=flags, error_model="numpy")(function))


def each(work: Callable[[T], R], items: Sequence[T], *, worth: bool = True) -> list[R]:
    """`work` on each item, on all allowed cores if there is enough of it to be `worth` starting threads."""
    if len(items) < 2 or not worth or numba.config.NUMBA_NUM_THREADS == 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def in_blocks(work: Callable[[slice], object], n: int, *, least: int, most: int) -> None:
    """Call `work` on slices of `least` to `most` items that cover `range(n)`."""
    size = min(max(-(-n // (4 * numba.config.NUMBA_NUM_THREADS)), least), most)
    each(work, [slice(start, min(start + size, n)) for start in range(0, n, size)])
